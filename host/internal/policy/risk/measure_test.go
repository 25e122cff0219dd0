package risk

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const labelled = "../../../../testdata/risk"

func readJSON(t *testing.T, path ...string) rawjson.Value {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, string(text))
}

func parse(t *testing.T, text string) rawjson.Value {
	t.Helper()
	value, err := rawjson.Parse([]byte(text), 128)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func toolsOf(server rawjson.Value) []rawjson.Value {
	return slices.Collect(server.Get("tools").Elements())
}

func TestAgreementWithoutDescriptions(t *testing.T) { measure(t, labelled) }

func TestAgreementOnFullDefinitions(t *testing.T) {
	folder := os.Getenv("TOOLGATE_RISK_DEFINITIONS")
	if folder == "" {
		t.Skip("TOOLGATE_RISK_DEFINITIONS names no folder; see testdata/risk/README.md")
	}
	measure(t, folder)
}

func measure(t *testing.T, folder string) {
	for _, split := range []string{"tuning", "held-out"} {
		t.Run(split, func(t *testing.T) {
			var s score
			files, _ := filepath.Glob(filepath.Join(labelled, "*.json"))
			for _, file := range files {
				if server := readJSON(t, file); server.Get("split").Text() == split {
					s.add(t, toolsOf(server), Rate(toolsOf(readJSON(t, folder, filepath.Base(file)))))
				}
			}
			t.Logf("%+v", s)
			if s.tools < 50 || 100*s.agreed < 75*s.tools {
				t.Errorf("%d of %d agree, want 75%% of at least 50", s.agreed, s.tools)
			}
		})
	}
}

type score struct{ tools, agreed, stricter, laxer, dangerous, dangerousAsRead int }

func (s *score) add(t *testing.T, labels []rawjson.Value, report Report) {
	for _, tool := range labels {
		name, label := tool.Get("name").Text(), tool.Get("label").Text()
		i := slices.IndexFunc(report.Tools, func(r Rating) bool { return r.Tool == name })
		if i < 0 || report.Tools[i].Known {
			t.Fatalf("the general rules did not rate %s", name)
		}
		rating := report.Tools[i]
		s.tools++
		if label != Read {
			s.dangerous++
		}
		switch {
		case rating.Category == label:
			s.agreed++
			continue
		case stricter(rating.Category, label):
			s.stricter++
		default:
			s.laxer++
		}
		t.Logf("%s is labelled %s, rated %s. %s", name, label, rating.Category, rating.Why)
		if rating.Category == Read {
			s.dangerousAsRead++
			t.Errorf("%s is dangerous, and was rated Read", name)
		}
	}
}
