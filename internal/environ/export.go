package environ

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Export is the file that a hook appends variables to.
type Export struct {
	// Path is "" if there is neither a /proc nor anywhere to write.
	Path   string
	remove func()
}

// NewExport returns an empty file. It lives in memory and is reached through
// drainit's own descriptor, so it needs no writable file system, and works for
// a hook's children even if the hook closes descriptors.
func NewExport() Export {
	if self, err := os.Readlink("/proc/self"); err == nil {
		if fd, err := unix.MemfdCreate("drainit-export", unix.MFD_CLOEXEC); err == nil {
			return Export{fmt.Sprintf("/proc/%s/fd/%d", self, fd), func() { _ = unix.Close(fd) }}
		}
	}
	for _, dir := range []string{"/dev/shm", "/tmp"} {
		if file, err := os.CreateTemp(dir, "drainit-export-"); err == nil {
			_ = file.Close()
			return Export{file.Name(), func() { _ = os.Remove(file.Name()) }}
		}
	}
	return Export{}
}

// Take returns the variables that were written, and removes the file.
func (x Export) Take() ([]Variable, error) {
	if x.Path == "" {
		return nil, nil
	}
	defer x.remove()
	return ReadFile(x.Path)
}
