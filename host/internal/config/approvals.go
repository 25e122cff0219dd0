package config

import (
	"errors"
	"net/url"
	"strings"
	"time"
)

// Approvals are the [approvals] keys.
type Approvals struct {
	Hold          time.Duration // how long one call waits for a person
	Expiry        time.Duration // how long a request waits, and a decision stands
	MaxPending    int           // per grant
	WebhookURL    string
	WebhookSecret string
	ConsoleURL    string // where people reach the console, if not at its listener
}

func (a *Approvals) read(t *table) {
	withReferences := func(text string) (string, error) { return text, checkReferences(text) }
	*a = Approvals{
		Hold:          t.duration("hold", 45*time.Second),
		Expiry:        t.duration("expiry", 15*time.Minute),
		MaxPending:    t.count("max_pending", 20, 1, 1000),
		WebhookURL:    parsed(t, "webhook_url", "", withReferences),
		WebhookSecret: parsed(t, "webhook_secret", "", withReferences),
		ConsoleURL:    strings.TrimSuffix(parsed(t, "console_url", "", parseURL), "/"),
	}
	t.onlyWith(t.has("webhook_url"), "webhook_url", "webhook_secret")
	if t.has("webhook_url") && a.WebhookSecret == "" {
		t.fail("webhook_url", `needs a webhook_secret to sign with; add webhook_secret = "${VAR}"`)
	}
}

func (a *Approvals) expand(r *report, lookup func(string) (string, bool)) {
	key := []string{"approvals", "webhook_url"}
	if r.expandNonEmpty(key, &a.WebhookURL, lookup) {
		if err := checkWebhookURL(a.WebhookURL); err != nil {
			r.add(key, "%v", err)
		}
	}
	r.expandNonEmpty([]string{"approvals", "webhook_secret"}, &a.WebhookSecret, lookup)
}

// checkWebhookURL never quotes the URL, which is often the receiver's only secret.
func checkWebhookURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New(`is not an HTTP URL; write it as "https://example.com/hook"`)
	}
	return nil
}
