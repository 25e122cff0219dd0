package policy

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"

	exact "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// The rules forbid rather than require, so a value that the policy overlooks is let through.
const agreementPolicy = `"default": "deny", "tools": {"task": {
	"deny_if": [{"conditions": [{"path": "args.kind", "op": "eq", "value": "bash"}]},
	            {"conditions": [{"path": "args.seconds", "op": "gt", "value": 60}]},
	            {"conditions": [{"path": "args.disks[*].link", "op": "regex", "value": "^/"}]}],
	"limits": [{"counter": "c", "window": "day", "max": 1000, "increment_from": "args.seconds"}]}}`

// serverCall is a request as an upstream decodes it.
type serverCall struct {
	Method string `json:"method"`
	Params struct {
		Name      string `json:"name"`
		Arguments struct {
			Kind    string       `json:"kind"`
			Seconds float64      `json:"seconds"`
			Disks   []serverDisk `json:"disks"`
		} `json:"arguments"`
	} `json:"params"`
}

type serverDisk struct {
	Link string `json:"link"`
}

// permitted is agreementPolicy, written again in Go.
func (s serverCall) permitted() bool {
	a := s.Params.Arguments
	return s.Method == wire.CallTool && s.Params.Name == "task" && a.Kind != "bash" && a.Seconds <= 60 &&
		!slices.ContainsFunc(a.Disks, func(d serverDisk) bool { return strings.HasPrefix(d.Link, "/") })
}

func TestUpstreamsDecodeWhatThePolicyJudged(t *testing.T) {
	const rounds = 5000
	p, g := compile(t, agreementPolicy), speller{rand.New(rand.NewPCG(1, 2))}
	var forwarded, contested int
	for range rounds {
		sent := g.request()
		line, charged := forward(p, sent)
		if line == nil {
			if folding, strict, err := decodeBothWays([]byte(sent)); err == nil && folding.permitted() != strict.permitted() {
				contested++
			}
			continue
		}
		forwarded++
		folding, strict, err := decodeBothWays(line)
		if err != nil || !reflect.DeepEqual(folding, strict) || !strict.permitted() || float64(charged) != math.Ceil(strict.Params.Arguments.Seconds) {
			t.Fatalf("%s\nwas charged %d and forwarded as %s\nignoring case: %+v\nminding case:  %+v\nerror: %v", sent, charged, line, folding, strict, err)
		}
	}
	if forwarded < rounds/20 || contested < rounds/100 {
		t.Errorf("too few to show anything: %d calls were forwarded, and %d were refused on which servers differ", forwarded, contested)
	}
}

// forward is the line that an upstream gets for a request and its charge, or nil if it is refused.
func forward(p *Policy, request string) (line []byte, charged int64) {
	m, err := wire.ReadClient([]byte(request), rawjson.DefaultDepth)
	if err != nil || m.Method != wire.CallTool {
		return nil, 0
	}
	tool, arguments, err := m.ToolCall()
	c := &Input{Tool: tool, Arguments: arguments}
	if err != nil || p.Judge(c) != nil {
		return nil, 0
	}
	charges, denial := p.Charges(c)
	if denial != nil {
		return nil, 0
	}
	for _, charge := range charges {
		charged += charge.Amount
	}
	return m.Append(nil), charged
}

func decodeBothWays(line []byte) (folding, strict serverCall, err error) {
	if err = json.Unmarshal(line, &folding); err == nil {
		err = exact.Unmarshal(line, &strict, jsontext.AllowDuplicateNames(true))
	}
	return folding, strict, err
}

// speller writes requests in spellings on which JSON libraries are known to differ.
type speller struct{ *rand.Rand }

type spelledMember struct {
	name  string
	value func() string
}

func (g speller) request() string {
	disk := func() string { return g.object(spelledMember{"link", g.textOf("a", "b/", "é😀", "/etc")}) }
	disks := func() string { return g.pick("[]", "null", "["+disk()+"]", "["+disk()+","+g.space()+disk()+"]") }
	arguments := func() string {
		return g.object(spelledMember{"kind", g.textOf("sh", "Bash", "bash\x00", "bash")}, spelledMember{"seconds", g.number}, spelledMember{"disks", disks})
	}
	params := func() string {
		return g.object(spelledMember{"name", g.textOf("task", "task", "task", "task", "tas\u212a", "other")}, spelledMember{"arguments", arguments})
	}
	return g.object(spelledMember{"jsonrpc", func() string { return `"2.0"` }}, spelledMember{"id", func() string { return "1" }},
		spelledMember{"method", g.textOf(wire.CallTool)}, spelledMember{"params", params})
}

// object now and then misspells a name or repeats a member, with a value of its own.
func (g speller) object(members ...spelledMember) string {
	var parts []string
	for _, m := range members {
		names := []string{m.name}
		switch g.IntN(40) {
		case 0:
			names = append(names, m.name)
		case 1, 2:
			names = append(names, g.lookalike(m.name))
		case 3:
			names[0] = g.lookalike(m.name)
		}
		for _, name := range names {
			parts = append(parts, g.space()+g.quote(name)+g.space()+":"+g.space()+m.value()+g.space())
		}
	}
	g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return "{" + strings.Join(parts, ",") + "}"
}

func (g speller) lookalike(name string) string {
	return g.pick(strings.ToUpper(name), strings.ToUpper(name[:1])+name[1:], name+g.pick(" ", "\x00", "_"),
		strings.Replace(name, "k", "\u212a", 1), strings.Replace(name, "s", "ſ", 1), strings.Replace(name, "i", g.pick("ı", "İ"), 1))
}

func (g speller) number() string {
	if g.IntN(3) > 0 {
		return g.pick("0", "-0", "-0.0", "1", "59.5", "60", "60.0", "6e1", "600E-1", "0.6e+2", "60.000000000000000001", "1e-400", "5e-324")
	}
	return g.pick("61", "60.00000000000001", "6.1e1", "1e400", "-1e400", "-1", "18446744073709551617", "4294967297", "061", "0x3d", "+61",
		"NaN", `"61"`, "[61]", "true", "null", "0."+strings.Repeat("0", 900)+"61e902", "61"+strings.Repeat("0", 900)+"e-900")
}

func (g speller) textOf(texts ...string) func() string {
	return func() string { return g.quote(g.pick(texts...)) }
}

func (g speller) quote(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r >= ' ' && g.IntN(8) > 0 {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, g.pick(`\u%04x`, `\u%04X`), unit)
		}
	}
	if g.IntN(200) == 0 {
		out.WriteString(g.pick(`\ud800`, "\xff", `\"`, `\\`))
	}
	return `"` + out.String() + `"`
}

func (g speller) space() string { return g.pick("", "", "", " ", "\t", "\r\n") }

func (g speller) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
