package relay

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	hello        = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}`
	call         = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run"}}`
	cancellation = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
)

// madeGateway takes a message, and returns when it is done with it.
type madeGateway func(ctx context.Context, message string)

func (g madeGateway) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	g(r.Context(), string(body))
	if err := context.Cause(r.Context()); err != nil {
		return nil, err
	}
	w := httptest.NewRecorder()
	w.Body.Write((&wire.Message{ID: rawjson.Value(body).Get("id"), Reply: wire.Reply{Result: rawjson.Empty}}).Frame("", ""))
	return w.Result(), nil
}

// relayLines sends each line once all that can happen at once has, and returns the output.
func relayLines(t *testing.T, g madeGateway, lines ...string) string {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		in, client := io.Pipe()
		go func() {
			defer client.Close()
			for _, line := range lines {
				_, _ = io.WriteString(client, line+"\n")
				synctest.Wait()
			}
		}()
		gateway := Gateway{Client: &mcphttp.Client{URL: &url.URL{}, Header: http.Header{}, Transport: g}, Explain: func(err error) error { return err }}
		if err := Run(t.Context(), gateway, in, &out, slog.New(slog.DiscardHandler)); err != nil {
			t.Error(err)
		}
	})
	return out.String()
}

func TestACancellationThatOvertakesItsRequestIsRepeated(t *testing.T) {
	var arrived, cancelled atomic.Bool
	out := relayLines(t, func(_ context.Context, message string) {
		if strings.Contains(message, "tools/call") {
			time.Sleep(100 * time.Millisecond)
			arrived.Store(true)
			time.Sleep(time.Minute)
		} else if arrived.Load() {
			cancelled.Store(true)
		}
	}, hello, call, cancellation)
	if !cancelled.Load() || strings.Contains(out, `"id":1`) {
		t.Errorf("cancelled: %v; output: %s", cancelled.Load(), out)
	}
}

func TestARequestCancelledBeforeItsTurnIsNotSent(t *testing.T) {
	relayLines(t, func(_ context.Context, message string) {
		if strings.Contains(message, "tools/call") {
			t.Error("the call was sent")
		}
		time.Sleep(time.Second)
	}, hello, call, cancellation)
}

func TestAnUnansweredHandshakeEnds(t *testing.T) {
	out := relayLines(t, func(ctx context.Context, _ string) { <-ctx.Done() }, hello)
	if !strings.Contains(out, "not answered within 2m") {
		t.Error(out)
	}
}

func TestDepthIsLeftToTheGateway(t *testing.T) {
	deep := strings.Replace(call, `"run"`, `"run","a":`+strings.Repeat("[", 9000)+strings.Repeat("]", 9000), 1)
	if out := relayLines(t, func(context.Context, string) {}, deep); !strings.Contains(out, `"id":1,"result"`) {
		t.Error(out)
	}
}
