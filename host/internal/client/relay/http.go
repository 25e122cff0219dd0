package relay

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const maxRefusal = 64 << 10

// Gateway is where messages go.
type Gateway struct {
	URL       string
	Token     string
	Transport http.RoundTripper // used directly, so that no redirect is followed

	// These word a failure for the person who set the relay up.
	ExplainFailure func(error) error
	ExplainStatus  func(*http.Response) error
}

// errSessionGone also means that the message was not acted on.
var errSessionGone = errors.New("the gateway does not know the session; check the path of --url")

func (r *relay) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Authorization", "Bearer "+r.Token)
	request.Header.Set("User-Agent", "toolgate-relay")
	request.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return r.Transport.RoundTrip(request)
}

// post sends m once, and returns its reply and the session that came with that.
func (r *relay) post(ctx context.Context, m *wire.Message, header http.Header) (reply wire.Reply, session string, err error) {
	response, err := r.do(ctx, http.MethodPost, header, m.Frame("", ""))
	if err != nil {
		if neverSent(err) {
			return reply, "", r.ExplainFailure(err)
		}
		return reply, "", mayHaveRun(r.ExplainFailure(err))
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound && header.Get(mcp.HeaderSessionID) != "":
		err = errSessionGone
	case response.StatusCode >= http.StatusMultipleChoices:
		reply, err = r.readRefusal(response)
	case m.IsRequest():
		if reply, err = r.readReply(ctx, response); err != nil {
			err = mayHaveRun(fmt.Errorf("no readable answer from %s: %w", r.URL, err))
		}
	}
	return reply, response.Header.Get(mcp.HeaderSessionID), err
}

func neverSent(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return true
	}
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}

func mayHaveRun(err error) error {
	return fmt.Errorf("%w; the request may have run, so it was not sent again", err)
}

// readRefusal keeps a JSON-RPC error whole: modern clients act on its code and data.
func (r *relay) readRefusal(response *http.Response) (wire.Reply, error) {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // the status alone will do
	m, err := wire.ReadUpstream(bytes.Clone(body), maxDepth)
	if err == nil && m.Error != nil && response.StatusCode != http.StatusUnauthorized {
		return m.Reply, nil
	}
	read := *response
	read.Body = io.NopCloser(bytes.NewReader(body))
	if err = r.ExplainStatus(&read); response.StatusCode >= http.StatusInternalServerError {
		err = mayHaveRun(err)
	}
	return wire.Reply{}, err
}

func (r *relay) readReply(ctx context.Context, response *http.Response) (wire.Reply, error) {
	if strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
		return r.follow(ctx, response.Body)
	}
	body, err := wire.ReadBody(response.Body, response.ContentLength, maxAnswer)
	if err != nil {
		return wire.Reply{}, err
	}
	m, err := wire.ReadUpstream(body, maxDepth)
	if err != nil || m.Method != "" {
		return wire.Reply{}, errors.New("it is not a JSON-RPC reply; check --url")
	}
	return m.Reply, nil
}

// follow passes a stream's messages to the client, up to its reply.
func (r *relay) follow(ctx context.Context, stream io.Reader) (wire.Reply, error) {
	for events := wire.NewEvents(stream, maxAnswer); ; {
		data, err := events.Next()
		if err != nil {
			return wire.Reply{}, fmt.Errorf("the stream ended: %w", err)
		}
		m, err := wire.ReadUpstream(data, maxDepth)
		if err != nil {
			return wire.Reply{}, err
		}
		if m.Method == "" {
			return m.Reply, nil
		}
		r.deliver(ctx, m)
	}
}
