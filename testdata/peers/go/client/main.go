// Command client is an MCP client on go-sdk or mcp-go.
// cmd/toolgate/e2e/protocol/matrix_test.go describes what it reads and prints.
//
// Usage: PLAN=… client go-sdk|mcp-go legacy|modern
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"sync"
)

const (
	sampledText = "sampled-text"
	listedRoot  = "file:///listed-root"
)

func filledForm() map[string]any {
	return map[string]any{"name": "elicited-name", "username": "elicited-name"}
}

type target struct {
	URL, Token string
	Calls      []call
}

type call struct {
	Name      string
	Arguments map[string]any
	Progress  bool
}

type visit struct {
	Error, Revision string
	Tools           []string
	Outcomes        []outcome
}

type outcome struct {
	Error    string
	Result   any
	Progress []float64
}

// progress gathers the steps of the call in flight.
type progress chan float64

func (p progress) outcome(result any, err error) outcome {
	if err != nil {
		return outcome{Error: err.Error()}
	}
	o := outcome{Result: result}
	for len(p) > 0 {
		o.Progress = append(o.Progress, <-p)
	}
	return o
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(r)
}

// trustingTransport reads SSL_CERT_FILE itself, since Go ignores it on macOS.
func trustingTransport() http.RoundTripper {
	pem, err := os.ReadFile(os.Getenv("SSL_CERT_FILE"))
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
}

func main() {
	var plan []target
	check(json.Unmarshal([]byte(os.Getenv("PLAN")), &plan))
	run := map[string]func(context.Context, *http.Client, target, bool) (visit, error){
		"go-sdk": visitWithGoSDK, "mcp-go": visitWithMCPGo,
	}[os.Args[1]]
	visits := make([]visit, len(plan))
	var running sync.WaitGroup
	for i, t := range plan {
		running.Go(func() {
			var err error
			web := &http.Client{Transport: bearer{t.Token, trustingTransport()}}
			if visits[i], err = run(context.Background(), web, t, os.Args[2] == "legacy"); err != nil {
				visits[i].Error = err.Error()
			}
		})
	}
	running.Wait()
	check(json.NewEncoder(os.Stdout).Encode(visits))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
