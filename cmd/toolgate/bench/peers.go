package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

// peers are the roles in which the benchmark runs itself as another process.
var peers = map[string]func(args []string) error{
	"http-upstream":  func(args []string) error { return http.ListenAndServe(args[0], http.HandlerFunc(answerHTTP)) },
	"stdio-upstream": func([]string) error { return answerLines() },
	"reverse-proxy":  func(args []string) error { return reverseProxy(args[0], args[1], args[2]) },
}

// member finds a value that holds no comma or brace, without parsing.
func member(message []byte, name string) []byte {
	_, rest, _ := bytes.Cut(message, []byte(`"`+name+`":`))
	return rest[:max(0, bytes.IndexAny(rest, ",}"))]
}

// answer echoes a call's session, so that a crossed reply shows. A notification gets nothing.
func answer(message []byte) []byte {
	head := message[:min(len(message), callSize)]
	id := member(head, "id")
	switch {
	case len(id) == 0:
		return nil
	case string(member(head, "method")) == `"initialize"`:
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}}`+"\n", id)
	case string(member(head, "method")) == `"tools/list"`:
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"sandbox_install","inputSchema":{"type":"object"}}]}}`+"\n", id)
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%s}]}}`+"\n", id, member(head, "session"))
}

func answerHTTP(w http.ResponseWriter, r *http.Request) {
	message := make([]byte, max(0, r.ContentLength))
	_, err := io.ReadFull(r.Body, message)
	switch reply := answer(message); {
	case r.Method != http.MethodPost || err != nil:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case reply == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply) // the driver notices a lost reply
	}
}

func answerLines() error {
	lines := bufio.NewReader(os.Stdin)
	for {
		line, err := lines.ReadBytes('\n')
		if err == nil {
			_, err = os.Stdout.Write(answer(line))
		}
		if err != nil {
			return err
		}
	}
}

// reverseProxy is the baseline, tuned: enough idle connections, and pooled buffers.
func reverseProxy(listen, upstream, keyPair string) error {
	target := &url.URL{Scheme: "http", Host: upstream}
	return http.ListenAndServeTLS(listen, keyPair, keyPair, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new([bufferSize]byte) }}},
	})
}

const bufferSize = 32 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte       { return b.pool.Get().(*[bufferSize]byte)[:] }
func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
