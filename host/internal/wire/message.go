// Package wire reads and writes JSON-RPC messages so strictly that every
// server behind the gateway reads the same thing in them.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Message is a request, a notification (no ID) or a response (no Method).
type Message struct {
	ID     rawjson.Value
	Method string
	Params rawjson.Value
	Reply
	// Changes is an object whose members are written in place of those of Params, or
	// after them; null leaves one out. It spares large params a copy.
	Changes rawjson.Value
}

// Reply is the answer to a request. Exactly one field is set.
type Reply struct {
	Result rawjson.Value
	Error  rawjson.Value
}

// IsRequest reports whether m expects a reply.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// Size is at least the length of m's line, if its method needs no escapes.
func (m *Message) Size() int {
	return len(m.ID) + len(m.Method) + len(m.Params) + len(m.Changes) + len(m.Result) + len(m.Error) + 64
}

// Append appends m as one line of JSON, without a line end.
func (m *Message) Append(dst []byte) []byte {
	return m.appendWith(dst, appendCopy)
}

func appendCopy(dst []byte, value rawjson.Value) []byte { return append(dst, value...) }

func (m *Message) appendWith(dst []byte, appendValue func([]byte, rawjson.Value) []byte) []byte {
	field := func(key string, value rawjson.Value) {
		if len(value) > 0 {
			dst = appendValue(append(dst, key...), value)
		}
	}
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	field(`,"id":`, m.ID)
	if m.Method != "" {
		dst = rawjson.AppendQuote(append(dst, `,"method":`...), m.Method)
	}
	if m.Changes == nil {
		field(`,"params":`, m.Params)
	} else {
		dst = m.Params.AppendChanged(append(dst, `,"params":`...), m.Changes, appendValue)
	}
	field(`,"result":`, m.Result)
	field(`,"error":`, m.Error)
	return append(dst, '}')
}

// Frame is m between a prefix and a suffix, in one allocation.
func (m *Message) Frame(prefix, suffix string) []byte {
	return append(m.Append(append(rawjson.Allocate(len(prefix)+m.Size()), prefix...)), suffix...)
}

// Parts is a frame in pieces, of which the large ones are m's own values and not copies.
type Parts struct {
	first []byte
	rest  [][]byte
}

// Parts is Frame without a copy of any large value.
func (m *Message) Parts(prefix, suffix string) Parts {
	if m.Size() <= rawjson.LargeSize {
		return Parts{first: m.Frame(prefix, suffix)}
	}
	var pieces [][]byte
	last := m.appendWith([]byte(prefix), func(dst []byte, value rawjson.Value) []byte {
		pieces = append(pieces, dst, value)
		return nil
	})
	pieces = append(pieces, append(last, suffix...))
	return Parts{pieces[0], pieces[1:]}
}

// Len is the length of the frame.
func (p Parts) Len() int {
	size := len(p.first)
	for _, piece := range p.rest {
		size += len(piece)
	}
	return size
}

// WriteTo writes the frame.
func (p Parts) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(p.first)
	written := int64(n)
	for i := 0; i < len(p.rest) && err == nil; i++ {
		n, err = w.Write(p.rest[i])
		written += int64(n)
	}
	return written, err
}

// Reader reads the frame.
func (p Parts) Reader() io.Reader {
	if p.rest == nil {
		return bytes.NewReader(p.first) // which net/http sends along with the headers
	}
	pieces := []io.Reader{bytes.NewReader(p.first)}
	for _, piece := range p.rest {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	return io.MultiReader(pieces...)
}

// ErrNotMessage is valid JSON that does not claim to be JSON-RPC, such as a log line.
var ErrNotMessage = errors.New(`a message must be an object with "jsonrpc": "2.0"`)

// ReadUpstream parses a server's message. Unknown members of the envelope are
// dropped, which is safe because the envelope is rebuilt.
func ReadUpstream(data []byte, maxDepth int) (*Message, error) {
	value, err := rawjson.Parse(data, maxDepth)
	if err != nil {
		return nil, err
	}
	m := new(Message)
	if _, err := m.split(value); err != nil {
		return nil, err
	}
	if m.Method == "" {
		return m, checkReply(m.Reply)
	}
	return m, nil
}

// ClientMessage is a message with the members of its params that every request is asked for.
type ClientMessage struct {
	Message
	Subject, Arguments, Meta, RequestState, InputResponses rawjson.Value
}

// ReadClient parses a client's message, and refuses whatever two servers could
// read differently. The error is an *Error.
func ReadClient(data []byte, maxDepth int) (*ClientMessage, error) {
	value, err := rawjson.Parse(data, maxDepth)
	if err != nil {
		return nil, Errorf(mcp.PARSE_ERROR, "the body is not acceptable JSON: %s", diag.Clip(err.Error(), 300))
	}
	if value.Kind() == rawjson.List {
		return nil, Errorf(mcp.INVALID_REQUEST, "batches are not accepted; send one message per request")
	}
	m := new(ClientMessage)
	unknown, err := m.split(value)
	if err == nil && unknown != "" {
		err = fmt.Errorf("the message has an unknown member %s", diag.Clip(unknown, 64))
	}
	if err == nil {
		err = checkClient(m)
	}
	if err != nil {
		return nil, Errorf(mcp.INVALID_REQUEST, "%v", err)
	}
	return m, nil
}

// split fills in a message, and returns the quoted name of an unknown member.
func (m *Message) split(value rawjson.Value) (unknown string, err error) {
	var version, method rawjson.Value
	for key, member := range value.RawMembers() {
		switch string(rawjson.Unquote(key)) {
		case "jsonrpc":
			version = member
		case "id":
			m.ID = member
		case "method":
			method = member
		case "params":
			m.Params = member
		case "result":
			m.Result = member
		case "error":
			m.Error = member
		default:
			unknown = string(key)
		}
	}
	if string(version) != `"2.0"` {
		return "", ErrNotMessage
	}
	if string(method) == `"`+CallTool+`"` { // spares the usual message an allocation
		m.Method = CallTool
	} else if m.Method = method.Text(); method != nil && m.Method == "" {
		return "", errors.New("method must be a string that is not empty")
	}
	m.Params, m.Result, m.Error = m.Params.OrAbsent(), m.Result.OrAbsent(), m.Error.OrAbsent()
	return unknown, nil
}

func checkReply(r Reply) error {
	if (r.Result == nil) == (r.Error == nil) {
		return errors.New("a message needs a method, or else exactly one of result and error")
	}
	if r.Result.Kind() != rawjson.Object && r.Error.Kind() != rawjson.Object {
		return errors.New("a result or an error must be an object")
	}
	return nil
}

// maxNameSize bounds ids, methods and tool names, which are kept in maps and logs.
const maxNameSize = 1024

func checkClient(m *ClientMessage) error {
	switch {
	case m.ID != nil && m.ID.Kind() != rawjson.String && m.ID.Kind() != rawjson.Number:
		return errors.New("id must be a string or a number")
	case len(m.ID) > maxNameSize || len(m.Method) > maxNameSize:
		return fmt.Errorf("an id or a method is at most %d bytes long", maxNameSize)
	case m.Method == "":
		return checkReply(m.Reply)
	case m.Result != nil || m.Error != nil:
		return errors.New("a request cannot have a result or an error")
	case m.ID == nil && !strings.HasPrefix(m.Method, "notifications/"):
		return fmt.Errorf("%q needs an id", diag.Clip(m.Method, 64))
	case m.ID != nil && strings.HasPrefix(m.Method, "notifications/"):
		return fmt.Errorf("%q cannot have an id", diag.Clip(m.Method, 64))
	}
	if err := checkNames("params", m.Params, paramNames, m.keep); err != nil {
		return err
	}
	return checkNames("_meta", m.Meta, metaNames, func(string, rawjson.Value) {})
}

func (m *ClientMessage) keep(name string, value rawjson.Value) {
	switch name {
	case subjectName(m.Method):
		m.Subject = value
	case "arguments":
		m.Arguments = value
	case "_meta":
		m.Meta = value
	case "requestState":
		m.RequestState = value
	case "inputResponses":
		m.InputResponses = value
	}
}

// The members that the gateway reads or replaces, by their exact and their folded names.
var (
	paramNames = byFoldedName("name", "arguments", "_meta", "uri", "task", "cursor", "level",
		"requestId", "requestState", "inputResponses", "notifications")
	metaNames = byFoldedName("progressToken", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo,
		mcp.MetaKeyClientCapabilities, mcp.MetaKeyLogLevel)
)

// maxUnknownNames bounds the members that the protocol does not define in params, and in its _meta.
const maxUnknownNames = 1024

// checkNames refuses names that a server which ignores case would confuse with
// each other, or with one that the gateway reads.
func checkNames(where string, object rawjson.Value, known map[string]string, keep func(string, rawjson.Value)) error {
	if !object.Missing() && object.Kind() != rawjson.Object {
		return fmt.Errorf("%s must be an object", where)
	}
	seen := map[string]string{}
	for key, value := range object.RawMembers() {
		text := rawjson.Unquote(key)
		if exact := known[string(text)]; exact != "" && exact == string(text) { // any lookalike is refused in its own turn
			keep(exact, value)
			continue
		}
		name := string(text)
		folded := rawjson.Fold(name)
		other, taken := known[folded]
		if !taken {
			other, taken = seen[folded]
			seen[folded] = name
		}
		if len(seen) > maxUnknownNames {
			return fmt.Errorf("%s has more than %d members", where, maxUnknownNames)
		}
		if taken && other != name {
			return fmt.Errorf("%s has %q, which differs only by case from %q", where, diag.Clip(name, 64), diag.Clip(other, 64))
		}
	}
	return nil
}

func byFoldedName(names ...string) map[string]string {
	folded := map[string]string{}
	for _, name := range names {
		folded[rawjson.Fold(name)], folded[name] = name, name
	}
	return folded
}

// ToolCall is the tool and the arguments of a tools/call.
func (m *ClientMessage) ToolCall() (tool string, arguments rawjson.Value, err error) {
	tool, arguments = m.Subject.Text(), m.Arguments.OrAbsent()
	if tool == "" || len(tool) > maxNameSize {
		return "", nil, Errorf(mcp.INVALID_PARAMS, "params.name must be a tool's name of at most %d bytes", maxNameSize)
	}
	if arguments != nil && arguments.Kind() != rawjson.Object {
		return "", nil, Errorf(mcp.INVALID_PARAMS, "params.arguments must be an object, not %s", arguments.Kind())
	}
	return tool, arguments, nil
}

// Code is the code of an error reply, or 0.
func (r Reply) Code() int {
	if r.Error == nil {
		return 0
	}
	code, _ := strconv.Atoi(string(r.Error.Get("code")))
	return code
}

// Redacted is m without the secrets. Its id is left as it is.
func (m Message) Redacted(r *rawjson.Redactor) Message {
	if r == nil {
		return m
	}
	if m.Method != "" {
		m.Method = r.Value(rawjson.Quote(m.Method)).Text()
	}
	m.Params, m.Result, m.Error = r.Value(m.Params), r.Value(m.Result), r.Value(m.Error)
	return m
}
