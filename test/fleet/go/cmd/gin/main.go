// Command gin is a web server with the gin framework.
package main

import (
	"log"
	"net/http"

	"github.com/gin-gonic/gin"

	"fleet/backend"
)

func main() {
	router := gin.Default()
	router.GET("/", func(c *gin.Context) {
		body, err := backend.Fetch()
		if err != nil {
			c.String(http.StatusInternalServerError, err.Error())
			return
		}
		c.Data(http.StatusOK, "text/plain", body)
	})
	log.Fatal(router.Run())
}
