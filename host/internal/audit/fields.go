package audit

import (
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Agents choose much of a record, so every part has a bound. It is on the bytes
// as they are written, where a control character takes six.
const (
	maxRecord    = 4 << 10 // a whole line, apart from captured arguments
	maxWord      = 64
	maxName      = 128
	maxText      = 512
	maxReason    = 2048
	maxNames     = 64
	maxArguments = 64 << 10
	maxLine      = 1 << 20 // more than a record of any format

	ellipsis = "…"
	// closingSize is kept free for a member's punctuation, an ellipsis and "clipped".
	closingSize = 64
)

// fields builds the members that are particular to a type of record, each after
// a comma. It is written out because reflection would cost more than the write.
// The members with a bound of their own always fit; prose and lists get what is left.
type fields struct {
	data    []byte
	clipped bool
}

func (f *fields) room() int { return maxRecord - frameSize - closingSize - len(f.data) }

func (f *fields) key(name string) {
	f.data = append(append(append(f.data, `,"`...), name...), `":`...)
}

// whole writes text if that takes no more than limit bytes between the quotes.
func (f *fields) whole(text string, limit int) bool {
	if len(text) > limit {
		return false
	}
	if isPlain(text) {
		f.data = append(append(append(f.data, '"'), text...), '"')
		return true
	}
	data := rawjson.AppendQuote(f.data, text)
	if len(data)-len(f.data)-len(`""`) > limit {
		return false
	}
	f.data = data
	return true
}

func (f *fields) quote(text string, limit int) {
	if !f.whole(text, limit) {
		f.data, f.clipped = rawjson.AppendQuote(f.data, clip(text, limit)), true
	}
}

func (f *fields) text(name, value string, limit int) {
	f.key(name)
	f.quote(value, limit)
}

func (f *fields) optional(name, value string, limit int) {
	if value != "" {
		f.text(name, value, limit)
	}
}

func (f *fields) number(name string, value int64) {
	f.key(name)
	f.data = strconv.AppendInt(f.data, value, 10)
}

func (f *fields) flag(name string, set bool) {
	if set {
		f.key(name)
		f.data = append(f.data, "true"...)
	}
}

// prose writes sentences, which may quote anything. Long ones lose their middle,
// since the cause may come first or last.
func (f *fields) prose(name, text string) {
	if text == "" {
		return
	}
	f.key(name)
	text = credential.Mask(text)
	if limit := min(maxReason, f.room()); !f.whole(text, limit) {
		f.data, f.clipped = rawjson.AppendQuote(f.data, head(text, limit/2)+ellipsis+tail(text, limit/2)), true
	}
}

// names writes as many as fit. One that had to be masked is no longer whole.
func (f *fields) names(key string, names []string) {
	for i, name := range names {
		before := len(f.data)
		f.next(key, i, '[')
		masked := credential.Mask(name)
		f.quote(masked, maxName)
		f.clipped = f.clipped || masked != name
		if i == maxNames || f.room() < 0 {
			f.data, f.clipped, names = f.data[:before], true, names[:i]
			break
		}
	}
	if len(names) > 0 {
		f.data = append(f.data, ']')
	}
}

// labels leaves out a label with a long name, since clipped names could repeat.
func (f *fields) labels(labels map[string]string) {
	if len(labels) == 0 {
		return
	}
	names := make([]string, 0, 8)
	for name := range labels {
		names = append(names, name)
	}
	slices.Sort(names)
	written := 0
	for _, name := range names {
		before := len(f.data)
		f.next("labels", written, '{')
		fits := written < maxNames && utf8.ValidString(name) && f.whole(name, maxName)
		if fits {
			f.data = append(f.data, ':')
			f.quote(labels[name], maxText)
		}
		if fits && f.room() >= 0 {
			written++
		} else {
			f.data, f.clipped = f.data[:before], true
		}
	}
	if written > 0 {
		f.data = append(f.data, '}')
	}
}

// next starts an element of a list or an object, and before the first the member itself.
func (f *fields) next(key string, index int, open byte) {
	if index > 0 {
		f.data = append(f.data, ',')
		return
	}
	f.key(key)
	f.data = append(f.data, open)
}

// arguments records all of the values or none, since part of them could be
// taken for the whole.
func (f *fields) arguments(values rawjson.Value) {
	if len(values) > maxArguments {
		f.clipped = true
	} else if len(values) > 0 {
		f.key("arguments")
		f.data = append(f.data, values...)
	}
}

func (f *fields) done() []byte {
	f.flag("clipped", f.clipped)
	return f.data
}

var plain = func() (plain [256]bool) {
	for c := ' '; c <= '~'; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

// isPlain reports whether JSON holds text as it is.
func isPlain(text string) bool {
	for i := range len(text) {
		if !plain[text[i]] {
			return false
		}
	}
	return true
}

// writtenSize is the bytes that a character takes in a JSON string.
func writtenSize(r rune) int {
	switch r {
	case '"', '\\', '\b', '\f', '\n', '\r', '\t':
		return len(`\n`)
	}
	if r < ' ' {
		return len(`\u0000`)
	}
	return utf8.RuneLen(r)
}

// clip is text as it is recorded under a limit.
func clip(text string, limit int) string {
	if start := head(text, limit); len(start) < len(text) {
		return start + ellipsis
	}
	return text
}

// head is the longest start of text that is written in limit bytes.
func head(text string, limit int) string {
	for i, r := range text {
		if limit -= writtenSize(r); limit < 0 {
			return text[:i]
		}
	}
	return text
}

// tail is the longest end of text that is written in limit bytes.
func tail(text string, limit int) string {
	start := len(text)
	for start > 0 {
		r, size := utf8.DecodeLastRuneInString(text[:start])
		if limit -= writtenSize(r); limit < 0 {
			break
		}
		start -= size
	}
	return text[start:]
}
