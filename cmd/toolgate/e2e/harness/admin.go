package harness

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const AdminTable = "[admin]\nlisten = \"127.0.0.1:0\"\n"

// AdminAPI is a client of the admin listener.
type AdminAPI struct{ Client }

func (g *Gateway) AdminAs(tokenName string) AdminAPI {
	c := g.As(tokenName)
	c.URL = g.ConsoleURL()
	return AdminAPI{c}
}

func (a AdminAPI) And(header, value string) AdminAPI { return AdminAPI{a.With(header, value)} }

// Do takes a route such as "GET session".
func (a AdminAPI) Do(route, body string, status int, parts ...string) Answer {
	a.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	got := a.At(path).Send(method, body)()
	if got.Status != status {
		a.T.Fatalf("%s: want %d, got %v", route, status, got)
	}
	assert.Contains(a.T, got.Body, parts...)
	return got
}

func (a AdminAPI) IDs(route string) (ids []string) {
	a.T.Helper()
	var list []struct{ ID string }
	assert.Must(a.T, json.Unmarshal([]byte(a.Do(route, "", 200).Body), &list))
	for _, item := range list {
		ids = append(ids, item.ID)
	}
	return ids
}

func (g *Gateway) ConsoleURL() string { return strings.TrimSpace(g.Read("data/admin-url")) }

func (g *Gateway) Metrics() string {
	return g.AdminAs("admin-read-only").At("/metrics").Get().HasStatus(http.StatusOK).Body
}
