package upstream

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// appendAnswer adds the reply to a message, if it has an id. It allocates nothing, so that benchmarks count the gateway alone.
func appendAnswer(reply, message []byte) []byte {
	id := rawjson.Value(bytes.TrimSpace(message)).Get("id")
	if id == nil {
		return reply
	}
	return append(append(append(reply, `{"jsonrpc":"2.0","id":`...), id...), `,"result":{"protocolVersion":"2025-11-25","content":[]}}`+"\n"...)
}

func answerLines(_ context.Context, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<20)
	for reply := []byte{}; lines.Scan(); {
		reply = appendAnswer(reply[:0], lines.Bytes())
		_, _ = out.Write(reply) // it fails only when the test is over
	}
	return nil
}

// answerPosts takes each request in one read, as a small one arrives over loopback.
func answerPosts(conn net.Conn) {
	defer conn.Close()
	const head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 200\r\n\r\n"
	for request, response := make([]byte, 4096), make([]byte, len(head)+200); ; {
		n, err := conn.Read(request)
		if err != nil {
			return
		}
		_, message, _ := bytes.Cut(request[:n], []byte("\r\n\r\n"))
		for response = appendAnswer(append(response[:0], head...), message); len(response) < cap(response); {
			response = append(response, ' ')
		}
		_, _ = conn.Write(response)
	}
}

func routeTo(t testing.TB, url string, serve Builtin) *Route {
	u := &config.Upstream{Name: "u", URL: url, Builtin: "test", Protocol: "2025-11-25", Timeout: time.Minute, StartTimeout: time.Minute, IdleTimeout: time.Hour}
	pool := NewPool("test", map[string]Builtin{"test": serve}, slog.New(slog.DiscardHandler))
	pool.Configure(&config.Config{DataDir: t.TempDir(), Upstreams: map[string]*config.Upstream{"u": u}, Bounds: config.Bounds{ResponseSize: 1 << 20, JSONDepth: 16, Processes: 1}}, nil)
	t.Cleanup(pool.Close)
	return &Route{Pool: pool, Upstream: "u", Grant: "g", Name: "g"}
}

func paramsOfSize(size int) rawjson.Value {
	return fmt.Appendf(nil, `{"name":"run","arguments":{"text":%q}}`, strings.Repeat("x", size))
}

func TestLinesOfAllSizesStayWhole(t *testing.T) {
	route := routeTo(t, "", answerLines)
	var calls sync.WaitGroup
	for i := range 200 {
		calls.Go(func() {
			if _, err := route.Do(t.Context(), wire.CallTool, paramsOfSize(1<<(i%18)), nil); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestALineThatFillsAPipeIsFinishedBeforeTheNext(t *testing.T) {
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(in, out)
	p, m := newPipe(t.Context(), nil, in), &wire.Message{Method: wire.CallTool, Params: paramsOfSize(50_000)}
	send := func() {
		if err := p.send(t.Context(), m); err != nil {
			t.Error(err)
		}
	}
	send() // with no reader yet, which must block no sender
	var later sync.WaitGroup
	defer later.Wait()
	for range 9 {
		later.Go(send)
	}
	lines := bufio.NewReader(out)
	for i := range 10 {
		if line, _ := lines.ReadBytes('\n'); !bytes.Equal(line, m.Frame("", "\n")) {
			t.Errorf("line %d has %d bytes, and is not the message", i, len(line))
		}
	}
}

func TestACallBehindAStuckWriteEndsUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := routeTo(t, "", func(ctx context.Context, in io.Reader, out io.Writer) error {
			hello, _ := bufio.NewReader(in).ReadBytes('\n')
			_, _ = out.Write(appendAnswer(nil, hello))
			_, _ = bufio.NewReader(in).ReadBytes('\n')
			<-ctx.Done()
			return nil
		})
		_, _ = route.Info(t.Context())
		synctest.Wait()
		for _, unsent := range []bool{false, true} {
			if _, err := route.Do(t.Context(), wire.CallTool, paramsOfSize(1), nil); err == nil || NotSent(err) != unsent {
				t.Errorf("got %v, want a timeout with NotSent %v", err, unsent)
			}
		}
	})
}

func BenchmarkCall(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answerPosts(conn)
		}
	}()
	for name, url := range map[string]string{"stdio": "", "HTTP": "http://" + listener.Addr().String()} {
		b.Run(name, func(b *testing.B) {
			route, params := routeTo(b, url, answerLines), paramsOfSize(200)
			for b.ReportAllocs(); b.Loop(); {
				if _, err := route.Do(b.Context(), wire.CallTool, params, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
