package policy

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/policies"
)

var longCode = `"` + strings.Repeat(`print(\"a line of code\", 1 + 1)\n`, 1000) + `"`

func presetWithSecret(t testing.TB) *Policy {
	text, _ := policies.Text("multilang-sandbox")
	p, problems := Parse("preset.json", []byte(strings.Replace(string(text), `"hide_denied"`, `"redact": ["args.key"], "hide_denied"`, 1)))
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

func TestLongArgumentsAreJudgedAsShortOnes(t *testing.T) {
	p, c := presetWithSecret(t), &Input{Tool: "sandbox_execute"} // one Input, as when a plugin replaces the arguments
	for arguments, denied := range map[string]bool{
		`{"code":LONG,"timeout":1}`:             false,
		`{"code":LONG,"timeout":null}`:          false,
		`{"code":LONG,"timeout":300001}`:        true,
		`{"code":LONG,"time\u006fut":300001}`:   true,
		`{"timeout":LONG}`:                      true,
		`{"time\u006fut":LONG}`:                 true,
		`{"timeout":1,"Timeout":LONG}`:          true,
		`{LONG:1,"code":LONG,"timeout":300001}`: true,
	} {
		c.Arguments = rawjson.Value(strings.ReplaceAll(arguments, "LONG", longCode))
		if d := p.Judge(c); (d != nil) != denied {
			t.Errorf("%s: got %+v", arguments, d)
		}
	}
}

func BenchmarkPreset(b *testing.B) {
	p := presetWithSecret(b)
	schema := rawjson.Value(`{"type":"object","properties":{"session":{"type":"string"},"packages":{"type":"array","items":{"type":"string"}}}}`)
	for name, call := range map[string]Input{
		"install": {Tool: "sandbox_install", Arguments: rawjson.Value(`{"session":"s-1","packages":["numpy","pandas"]}`)},
		"32 KB":   {Tool: "sandbox_execute", Arguments: rawjson.Value(`{"session":"s-1","language":"python","code":` + longCode + `}`)},
	} {
		for piece, run := range map[string]func(c *Input){
			"guards": func(c *Input) { p.GuardRules(c.Tool); p.CheckGuards(c.Tool, schema) },
			"redact": func(c *Input) { p.Redact(c.Arguments) },
			"rules":  func(c *Input) { p.Judge(c); p.Steps(c); p.Charges(c); p.Approval(c) },
		} {
			b.Run(name+"/"+piece, func(b *testing.B) {
				c := new(Input)
				for b.ReportAllocs(); b.Loop(); {
					*c = call
					run(c)
				}
			})
		}
	}
}
