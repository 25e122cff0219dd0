package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

// peers are the roles in which the benchmark runs itself as another process.
var peers = map[string]func(args []string) error{
	"stdio-upstream": func(args []string) error { return newUpstream(args[0]).answerLines() },
	"http-upstream":  func(args []string) error { return http.ListenAndServe(args[1], newUpstream(args[0])) },
	"https-upstream": func(args []string) error {
		server := &http.Server{Addr: args[1], Handler: newUpstream(args[0]), Protocols: new(http.Protocols)}
		server.Protocols.SetHTTP1(true) // so that the proxy and the gateway speak the same
		return server.ListenAndServeTLS(args[2], args[2])
	},
	"reverse-proxy": func(args []string) error { return reverseProxy(args[0], args[1], args[2]) },
}

var self, _ = os.Executable() // without it, the first peer fails to start

// runPeer returns only if this process is not a peer.
func runPeer() {
	if len(os.Args) > 1 && peers[os.Args[1]] != nil {
		log.Fatal(peers[os.Args[1]](os.Args[2:]))
	}
}

// upstream lists the tools of a real server, and runs nothing.
type upstream struct{ listing bytes.Buffer }

func newUpstream(catalogue string) *upstream {
	u := new(upstream)
	text, err := os.ReadFile(catalogue)
	if err = errors.Join(err, json.Compact(&u.listing, text)); err != nil {
		log.Fatal(err)
	}
	return u
}

// member finds a value that holds no comma or brace, without parsing.
func member(message []byte, name string) []byte {
	_, rest, _ := bytes.Cut(message, []byte(`"`+name+`":`))
	return rest[:max(0, bytes.IndexAny(rest, ",}"))]
}

// answer echoes a call's session, so that a crossed reply shows. A notification gets nothing.
func (u *upstream) answer(message []byte) []byte {
	head := message[:min(len(message), callSize)]
	id := member(head, "id")
	switch {
	case len(id) == 0:
		return nil
	case string(member(head, "method")) == `"initialize"`:
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}}`+"\n", id)
	case string(member(head, "method")) == `"tools/list"`:
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id, u.listing.Bytes())
	case string(member(head, "action")) == `"create"`:
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[],"structuredContent":{"success":true,"data":{"id":%[1]s}}}}`+"\n", id)
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%s}]}}`+"\n", id, member(head, "session"))
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	message := make([]byte, max(0, r.ContentLength))
	_, err := io.ReadFull(r.Body, message)
	switch reply := u.answer(message); {
	case r.Method != http.MethodPost || err != nil:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case reply == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply) // the driver notices a lost reply
	}
}

func (u *upstream) answerLines() error {
	lines := bufio.NewReaderSize(os.Stdin, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if err == nil {
			_, err = os.Stdout.Write(u.answer(line))
		}
		if err != nil {
			return err
		}
	}
}

// reverseProxy is the baseline, tuned: enough idle connections, and pooled buffers.
func reverseProxy(listen, upstream, keyPair string) error {
	target, err := url.Parse(upstream)
	if err != nil {
		return err
	}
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
