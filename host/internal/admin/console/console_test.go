package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

// Browsers refuse a module or a stylesheet of the wrong type.
func TestFilesAreServedWithTheirTypes(t *testing.T) {
	for path, want := range map[string]string{"/": "text/html", "/pages/approvals.js": "javascript", "/console.css": "text/css"} {
		answer := httptest.NewRecorder()
		Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if got := answer.Header().Get("Content-Type"); answer.Code != http.StatusOK || !strings.Contains(got, want) {
			t.Errorf("%s: got %d %s, want %s", path, answer.Code, got, want)
		}
	}
}

func TestNoScriptParsesMarkupOrArguments(t *testing.T) {
	parsers := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|DOMParser|document\.write|JSON\.parse`)
	err := fs.WalkDir(embedded, "static", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := embedded.ReadFile(path)
		if found := parsers.Find(text); found != nil {
			t.Errorf("%s uses %s", path, found)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
