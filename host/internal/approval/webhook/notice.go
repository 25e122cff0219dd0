package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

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
