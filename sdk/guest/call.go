package guest

import (
	"errors"
	"time"
)

// A Call is one tool call, as the gateway presents it to a rule.
type Call struct {
	Tool      string
	Arguments Value
	Upstream  string
	Grant     Grant
	Time      time.Time // in UTC; use it rather than time.Now, which is not the real time in a plugin
	Handle    *Handle   // nil unless the call names a handle
	Result    Value     // the upstream's result; missing except in a rule registered with the result package
}

// A Grant is the identity of the agent that calls.
type Grant struct {
	Name   string
	Labels Value // an object of strings
}

// A Handle is something that the upstream created and the call names, such as a sandbox.
type Handle struct {
	ID         string
	Attributes Value // an object
}

// A callReader fills in a Call in one pass over the input. Its scan methods are
// given to scanItems. They ignore fields that they do not know, so that newer gateways can add some.
type callReader struct {
	input  string
	call   Call
	handle *Handle // room for the call's
	err    error
}

func (r *callReader) read() error {
	r.call.Arguments.name = "arguments"
	start := skipSpace(r.input, 0)
	if peek(r.input, start) != '{' || skipSpace(r.input, scanItems(r.input, start, 0, r.scanCall)) != len(r.input) {
		return errors.Join(errors.New("the plugin's input is malformed"), r.err)
	}
	return nil
}

func (r *callReader) scanCall(key string, at int) int {
	c := &r.call
	if peek(r.input, at) == 'n' && key != `"result"` { // null is as good as absent
		return scanValue(r.input, at, 1)
	}
	switch key {
	case `"tool"`:
		return r.scanText(&c.Tool, "tool", at)
	case `"arguments"`:
		return r.scanRaw(&c.Arguments, at)
	case `"upstream"`:
		return r.scanText(&c.Upstream, "upstream", at)
	case `"grant"`:
		c.Grant.Labels.name = "grant.labels"
		return r.scanNamed(at, "grant.name", `"name"`, &c.Grant.Name, `"labels"`, &c.Grant.Labels)
	case `"time"`:
		return r.scanTime(at)
	case `"handle"`:
		c.Handle, r.handle.Attributes.name = r.handle, "handle.attributes"
		return r.scanNamed(at, "handle.id", `"id"`, &c.Handle.ID, `"attributes"`, &c.Handle.Attributes)
	case `"result"`:
		c.Result.name = "result"
		return r.scanRaw(&c.Result, at)
	}
	if plain := plainKey(key); plain != key {
		return r.scanCall(plain, at)
	}
	return scanValue(r.input, at, 1)
}

// scanNamed scans a grant or a handle: an object with a name, which it must have, and details.
func (r *callReader) scanNamed(at int, path, nameKey string, name *string, detailsKey string, details *Value) int {
	named, end := false, malformed
	if peek(r.input, at) == '{' {
		end = scanItems(r.input, at, 1, func(key string, at int) int {
			if key != nameKey && key != detailsKey {
				key = plainKey(key)
			}
			switch key {
			case nameKey:
				named = true
				return r.scanText(name, path, at)
			case detailsKey:
				return r.scanRaw(details, at)
			}
			return scanValue(r.input, at, 2)
		})
	}
	if !named {
		r.err = Value{name: path}.expect(KindText)
		return malformed
	}
	return end
}

// plainKey is a quoted key without needless escapes.
func plainKey(key string) string { return quote(unquote(key)) }

func (r *callReader) scanRaw(into *Value, at int) int {
	end := scanValue(r.input, at, 1)
	if end != malformed {
		into.raw = r.input[at:end]
	}
	return end
}

func (r *callReader) scanText(into *string, path string, at int) int {
	if peek(r.input, at) != '"' {
		r.err = errors.New(path + " must be a string")
		return malformed
	}
	end := scanString(r.input, at)
	if end != malformed {
		*into = unquote(r.input[at:end])
	}
	return end
}

func (r *callReader) scanTime(at int) int {
	var text string
	end := r.scanText(&text, "time", at)
	if end == malformed {
		return end
	}
	if r.call.Time, r.err = time.Parse(time.RFC3339, text); r.err != nil {
		return malformed
	}
	return end
}
