package admin

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func refusedWith(err error, ending string) bool {
	f, ok := errors.AsType[failure](err)
	return ok && f.status == http.StatusBadRequest && strings.HasSuffix(f.Error(), ending)
}

func TestBadBodiesAreExplainedInJSONTerms(t *testing.T) {
	for body, want := range map[string]string{
		`[]`:                 "it must be an object",
		`{"name":`:           "unexpected EOF",
		`{"nick":"a"}`:       `the member "nick" is unknown`,
		`{"name":1}`:         `"name" must be a string`,
		`{"labels":[]}`:      `"labels" must be an object of strings`,
		`{"labels":{"a":1}}`: `"labels/a" must be a string`,
		`{"expires":"soon"}`: `"expires" must be a time such as "2030-01-31T18:00:00Z"`,
	} {
		var into struct {
			Name    string            `json:"name"`
			Labels  map[string]string `json:"labels"`
			Expires time.Time         `json:"expires"`
		}
		r := request{Request: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))}
		if err := r.decode(&into); !refusedWith(err, want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func TestOnlyNamedQueryParametersAreTaken(t *testing.T) {
	ask := func(query string, parameters ...string) error {
		answer := taking(parameters, func(*request) (any, error) { return "ok", nil })
		_, err := answer(&request{Request: httptest.NewRequest(http.MethodGet, "/?"+query, nil)})
		return err
	}
	must(t, ask("&grant=a&", "grant", "tool"))
	for query, want := range map[string]string{"grnat=a": "takes grant, tool", "tool=a&tool=b": "given twice", "tool=%zz": `"%zz"`} {
		if err := ask(query, "grant", "tool"); !refusedWith(err, want) {
			t.Errorf("%s: got %v, want %s", query, err, want)
		}
	}
	if err := ask("grant=a"); !refusedWith(err, "no query parameters") {
		t.Errorf("a route without parameters: got %v", err)
	}
}
