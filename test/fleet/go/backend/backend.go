// Package backend is the call that each Go service makes for a request.
package backend

import (
	"io"
	"net/http"
)

// Fetch returns the backend's reply.
func Fetch() ([]byte, error) {
	response, err := http.Get("http://backend/")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
