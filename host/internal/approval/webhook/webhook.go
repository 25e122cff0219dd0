// Package webhook tells people that a call waits for them, without ever holding up a call.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	queueLength  = 256
	workers      = 4
	attempts     = 6
	firstBackOff = time.Second
	maxBackOff   = time.Minute
	timeout      = 10 * time.Second
)

// Sender delivers notices in the background.
type Sender struct {
	log     *slog.Logger
	client  *http.Client
	queue   chan delivery
	stop    context.CancelFunc
	working sync.WaitGroup
}

type delivery struct {
	url, secret string
	notice      Notice
}

// New starts a sender, which runs until Close.
func New(log *slog.Logger) *Sender {
	ctx, stop := context.WithCancel(context.Background())
	s := &Sender{log: log, queue: make(chan delivery, queueLength), stop: stop, client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for range workers {
		s.working.Go(func() { s.work(ctx) })
	}
	return s
}

// Send queues a notice, or drops it if the queue is full. It never blocks.
func (s *Sender) Send(url, secret string, n Notice) {
	select {
	case s.queue <- delivery{url, secret, n}:
	default:
		s.log.Warn("webhook notice dropped: the queue is full", "approval", n.ID, "queue", queueLength)
	}
}

// Close abandons what has not been delivered.
func (s *Sender) Close() {
	s.stop()
	s.working.Wait()
}

func (s *Sender) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case d := <-s.queue:
			if err := s.deliver(ctx, d); err != nil {
				s.log.Warn("webhook notice not delivered", "approval", d.notice.ID, "error", err)
			}
		}
	}
}

func (s *Sender) deliver(ctx context.Context, d delivery) error {
	for attempt := 1; ; attempt++ {
		err := s.post(ctx, d)
		failure, again := errors.AsType[temporary](err)
		if !again || attempt == attempts {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.New("the gateway is stopping")
		case <-time.After(min(max(firstBackOff<<(attempt-1), failure.retryAfter), maxBackOff)):
		}
	}
}

// temporary is a failure that another attempt may not meet.
type temporary struct {
	error
	retryAfter time.Duration
}

// post makes one attempt. Its errors never quote those of net/http, which hold the URL.
func (s *Sender) post(ctx context.Context, d delivery) error {
	body := d.notice.body()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("webhook_url is not a URL")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Toolgate-Timestamp", timestamp)
	request.Header.Set("Toolgate-Signature", sign(d.secret, timestamp, body))
	response, err := s.client.Do(request)
	if err != nil {
		return temporary{error: withoutAddress(err)}
	}
	defer response.Body.Close()
	return judge(response)
}

func judge(response *http.Response) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("the receiver answered HTTP %d", status)
	if status != http.StatusTooManyRequests && status < 500 {
		return err
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // 0 if absent or a date
	return temporary{err, time.Duration(seconds) * time.Second}
}

// withoutAddress names the kind of a network failure. Some receivers have their secret in the host name.
func withoutAddress(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the receiver's name did not resolve")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the receiver's certificate is not trusted")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the receiver did not answer within %v", timeout)
	}
	return errors.New("the connection to the receiver failed")
}

// maxName is how many characters of a name a message shows.
const maxName = 128

// Notice says that a call waits for a person. It has no room for arguments.
type Notice struct {
	ID       string    `json:"id"`
	Grant    string    `json:"grant"`
	Upstream string    `json:"upstream"`
	Tool     string    `json:"tool"`
	Link     string    `json:"link,omitempty"`
	Expires  time.Time `json:"expires"`
}

func (n Notice) body() []byte {
	n.Expires = n.Expires.UTC().Truncate(time.Second)
	return rawjson.Encode(struct {
		Version int    `json:"version"`
		Event   string `json:"event"`
		Text    string `json:"text"`
		Notice
	}{1, "approval.requested", n.text(), n})
}

func (n Notice) text() string {
	text := fmt.Sprintf("%s asks to call %s on %s. Decide by %s with `toolgate approval list`",
		code(n.Grant), code(n.Tool), code(n.Upstream), n.Expires.Format("2006-01-02 15:04 MST"))
	if n.Link == "" {
		return text + "."
	}
	return text + " or at " + n.Link
}

// active is all but what no chat system reads as a mention, a URL or the end of a code span.
var active = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// code shows a name as inert text. Receivers differ in how they escape, and
// Slack links host names even in a code span, so the escapes are our own.
func code(name string) string {
	more := ""
	if runes := []rune(name); len(runes) > maxName {
		name, more = string(runes[:maxName]), "…"
	}
	return "`" + active.ReplaceAllStringFunc(name, func(character string) string {
		return "%" + strings.Join(strings.Fields(fmt.Sprintf("% X", character)), "%")
	}) + more + "`"
}

// sign covers the timestamp, so that a receiver can refuse an old copy.
func sign(secret, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return "v1=" + hex.EncodeToString(mac.Sum(nil))
}
