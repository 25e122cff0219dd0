// Package console holds the admin console's pages: plain ES modules and one stylesheet, embedded in the binary.
package console

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var embedded embed.FS

// Handler serves the pages from "/". They hold no data, so it checks no credentials; the caller sets the security headers.
func Handler() http.Handler {
	files, err := fs.Sub(embedded, "static")
	if err != nil {
		panic(err) // Only an invalid constant path can fail.
	}
	return http.FileServerFS(files)
}
