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

func readCall(input string) (Call, error) {
	call := Call{Arguments: Value{name: "arguments"}}
	var err error
	start := skipSpace(input, 0)
	// Not through Parse, which would cost a second pass over large arguments.
	if peek(input, start) != '{' || skipSpace(input, scanItems(input, start, 0, func(key, raw string) bool {
		err = call.set(Value{name: fieldName(key), raw: raw})
		return err == nil
	})) != len(input) {
		return Call{}, errors.Join(errors.New("the plugin's input is malformed"), err)
	}
	return call, nil
}

// fieldName is unquote, but spares the keys that every call has a search for escapes.
func fieldName(key string) string {
	switch name := key[1 : len(key)-1]; name {
	case "tool", "arguments", "upstream", "grant", "name", "labels", "time", "handle":
		return name
	}
	return unquote(key)
}

// set ignores fields that it does not know, so that newer gateways can add some.
func (c *Call) set(field Value) (err error) {
	if field.Missing() && field.name != "result" {
		return nil
	}
	switch field.name {
	case "tool":
		c.Tool, err = field.Text()
	case "arguments":
		c.Arguments = field
	case "upstream":
		c.Upstream, err = field.Text()
	case "grant":
		err = c.Grant.read(field)
	case "time":
		c.Time, err = readTime(field)
	case "handle":
		c.Handle = &Handle{Attributes: field.Get("attributes")}
		c.Handle.ID, err = field.Get("id").Text()
	case "result":
		c.Result = field
	}
	return err
}

// read takes one pass where Get would take two, since every call has a grant.
func (g *Grant) read(grant Value) error {
	if err := grant.expect(KindObject); err != nil {
		return err
	}
	name := Value{parent: grant.name, name: "name"}
	g.Labels = Value{parent: grant.name, name: "labels"}
	for key, raw := range grant.items {
		switch fieldName(key) {
		case "name":
			name.raw = raw
		case "labels":
			g.Labels.raw = raw
		}
	}
	var err error
	g.Name, err = name.Text()
	return err
}

func readTime(v Value) (time.Time, error) {
	text, err := v.Text()
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339, text)
}
