package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Tool is one tool as the upstream defines it.
type Tool struct {
	Name       string
	Definition rawjson.Value
	Headers    []mcp.ParamHeaderBinding // arguments that modern HTTP mirrors in headers
	Schema     *schema.Schema
}

// NewTool reads a definition as a server lists it.
func NewTool(definition rawjson.Value) *Tool {
	return &Tool{
		Name: definition.Get("name").Text(), Definition: definition,
		Headers: wire.HeaderBindings(definition), Schema: schema.New(definition.Get("inputSchema")),
	}
}

// Listing is all of an upstream's tools.
type Listing struct {
	Tools []*Tool
	Extra rawjson.Value // the other members of the first page

	byName     map[string]*Tool
	fetched    time.Time
	generation int64
}

// catalogue keeps a connection's latest listing.
type catalogue struct {
	latest     atomic.Pointer[Listing]
	generation atomic.Int64 // goes up when the server says that its tools changed

	mu       sync.Mutex
	fetching chan struct{} // closed when the refresh under way ends
}

const (
	maxPages = 1000
	// A server need not announce changes, so a listing also ages: quickly when
	// it lacks the tool that is asked for.
	listingLife        = 30 * time.Second
	listingLifeForMiss = time.Second
)

func (k *catalogue) invalidate() { k.generation.Add(1) }

// Tools asks the upstream for every page of its tools. params and client may be nil.
func (r *Route) Tools(ctx context.Context, params rawjson.Value, client Client) (listing *Listing, err error) {
	err = r.with(ctx, func(ctx context.Context, c *conn) error {
		listing, err = c.list(ctx, request{method: wire.ListTools, params: params, grant: r.Grant, client: client, claim: r.Claim})
		return err
	})
	return listing, err
}

// Tool is a tool from a recent listing, or nil if the upstream has none of that name.
func (r *Route) Tool(ctx context.Context, name string) (tool *Tool, err error) {
	c := r.tied
	if c == nil {
		if c, err = r.acquire(ctx); err != nil {
			return nil, blame(r.Upstream, err)
		}
		defer c.release()
	}
	if tool, ok := c.catalogue.recent(name); ok { // the usual case, which needs no deadline
		return tool, nil
	}
	err = r.with(ctx, func(ctx context.Context, c *conn) error {
		tool, err = c.tool(ctx, name)
		return err
	})
	return tool, err
}

// recent is the latest listing's answer, if that is new enough.
func (k *catalogue) recent(name string) (_ *Tool, ok bool) {
	l := k.latest.Load()
	if l == nil || l.generation != k.generation.Load() {
		return nil, false
	}
	tool, age := l.byName[name], time.Since(l.fetched)
	return tool, age < listingLifeForMiss || tool != nil && age < listingLife
}

func (c *conn) tool(ctx context.Context, name string) (*Tool, error) {
	k := &c.catalogue
	for {
		if tool, ok := k.recent(name); ok {
			return tool, nil
		}
		other, finish := k.beginRefresh()
		if other == nil {
			defer finish()
			l, err := c.list(ctx, request{method: wire.ListTools})
			if err != nil {
				return nil, err
			}
			return l.byName[name], nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// beginRefresh returns either the refresh to wait for, or the way to finish one's own.
func (k *catalogue) beginRefresh() (other <-chan struct{}, finish func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fetching != nil {
		return k.fetching, nil
	}
	k.fetching = make(chan struct{})
	return nil, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		close(k.fetching)
		k.fetching = nil
	}
}

func (c *conn) list(ctx context.Context, r request) (*Listing, error) {
	l := &Listing{byName: map[string]*Tool{}, generation: c.catalogue.generation.Load()}
	seen := map[string]bool{}
	for size := int64(0); ; {
		page := r
		reply, err := c.do(ctx, &page)
		if reply.Code() == mcp.METHOD_NOT_FOUND && len(seen) == 0 {
			reply = wire.Reply{Result: rawjson.Value(`{"tools":[]}`)} // a server of resources or prompts only
		}
		if err = errors.Join(err, reply.Err()); err == nil {
			err = l.add(reply.Result, c.catalogue.latest.Load())
		}
		if err != nil {
			return nil, fmt.Errorf("listing its tools: %w", err)
		}
		if size += int64(len(reply.Result)); size > c.bounds().ResponseSize {
			return nil, c.errTooLarge()
		}
		cursor := reply.Result.Get("nextCursor").Text()
		if cursor == "" || seen[cursor] {
			break
		}
		if seen[cursor] = true; len(seen) >= maxPages {
			return nil, wire.Errorf(wire.CodePastBound, "its list of tools has more than %d pages", maxPages)
		}
		r.params = r.params.With("cursor", rawjson.Quote(cursor))
	}
	l.fetched = time.Now()
	// A listing may depend on a client's params, so only our own is kept.
	if r.client == nil {
		c.catalogue.latest.Store(l)
	} else if kept := c.catalogue.latest.Load(); kept != nil && !slices.EqualFunc(kept.Tools, l.Tools, sameTool) {
		c.catalogue.invalidate()
	}
	return l, nil
}

func sameTool(a, b *Tool) bool { return string(a.Definition) == string(b.Definition) }

// add takes in one page. A tool that a client could read under another name than
// we do is left out, and so is a second one of the same name.
func (l *Listing) add(page rawjson.Value, previous *Listing) error {
	tools, lookalike := page.Lookup("tools")
	if lookalike != "" || tools.Kind() != rawjson.List && tools.Kind() != rawjson.Null {
		return errors.New(`the result does not have exactly one list "tools"`)
	}
	if l.Extra == nil {
		l.Extra = page.Without("tools", "nextCursor")
	}
	for definition := range tools.Elements() {
		quoted, lookalike := definition.Lookup("name")
		name := quoted.Text()
		if lookalike != "" || name == "" || l.byName[name] != nil {
			continue
		}
		tool := previous.unchanged(name, definition)
		if tool == nil {
			tool = NewTool(slices.Clone(definition)) // it may outlive its page
		}
		l.Tools, l.byName[name] = append(l.Tools, tool), tool
	}
	return nil
}

// unchanged is the listing's tool if it has that very definition, so that its schema is compiled only once.
func (l *Listing) unchanged(name string, definition rawjson.Value) *Tool {
	if l == nil || l.byName[name] == nil || string(l.byName[name].Definition) != string(definition) {
		return nil
	}
	return l.byName[name]
}

// mirrorArguments sets the headers that a modern HTTP server expects for a tool call.
func (c *conn) mirrorArguments(ctx context.Context, x *exchange) error {
	if !c.modern || c.server.URL == "" || x.method != wire.CallTool {
		return nil
	}
	tool, err := c.tool(ctx, x.params.Get("name").Text())
	if tool != nil && len(tool.Headers) > 0 {
		x.headers = wire.ParamHeaders(tool.Definition, x.params)
	}
	return err
}

func (c *conn) errTooLarge() error {
	return wire.Errorf(wire.CodePastBound, "its reply is larger than bounds.response_size, %d bytes", c.bounds().ResponseSize)
}
