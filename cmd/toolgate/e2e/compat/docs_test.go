package compat_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

var fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// manual maps the README and each page under docs/, by its path in the repository, to its text.
func manual(t testing.TB) harness.Files {
	pages := harness.Files{"README.md": harness.ReadFile(t, harness.Repository, "README.md")}
	for name, text := range filesUnder(t, harness.Repository+"/docs") {
		if strings.HasSuffix(name, ".md") {
			pages["docs/"+name] = text
		}
	}
	return pages
}

func proseOf(page string) string { return fencedBlock.ReplaceAllString(page, "") }

func blocksOf(page string, languages ...string) (blocks []string) {
	for _, match := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if slices.Contains(languages, match[1]) {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

// examples is the blocks in these languages, each named by its page and place.
func examples(t testing.TB, languages ...string) harness.Files {
	found := harness.Files{}
	for name, page := range manual(t) {
		for i, block := range blocksOf(page, languages...) {
			found[fmt.Sprint(name, "-", i+1)] = block
		}
	}
	assert.Equal(t, "examples were found", len(found) > 0, true)
	return found
}

func TestDocsConfigurationsParse(t *testing.T) {
	t.Parallel()
	for name, block := range examples(t, "toml") {
		if !strings.Contains(block, "[upstreams.") {
			block += "[upstreams.sandbox]\nbuiltin = \"practice\"\n"
		}
		// Unlike check, pin gets to this complaint without the files and variables that an example names.
		harness.Prepare(t, harness.Setup{Files: harness.Files{name: block}}).Run("pin", "-c", name, "--upstream", "absent").Exits(1, `no upstream`, "absent")
	}
}

// otherJSON matches the examples that are not policies: test cases, and what the gateway sends.
var otherJSON = regexp.MustCompile(`"cases":|"event":|^\{\s*"(range|decision|name|policy_text|verdict|isError|tool)":`)

func TestDocsPoliciesLoad(t *testing.T) {
	t.Parallel()
	policies := harness.Files{}
	for name, block := range examples(t, "json", "jsonc") {
		if !otherJSON.MatchString(block) {
			policies[name] = wholePolicy(strings.ReplaceAll(block, `"my-rule"`, `"secret-guard"`)) // for the reader's own plugin
		}
	}
	// One run compiles each plugin once.
	harness.Prepare(t, harness.Setup{Files: policies}).Run(append([]string{"check"}, slices.Sorted(maps.Keys(policies))...)...).Exits(0)
}

// wholePolicy puts a fragment where it belongs.
func wholePolicy(example string) string {
	starts := func(pattern string) bool { return regexp.MustCompile("^" + pattern).MatchString(example) }
	switch {
	case starts(`\{\s*"use"`):
		return harness.DenyExcept(`"tool": {"plugins": [` + example + `]}`)
	case starts(`\{\s*"counter"`):
		return harness.DenyExcept(`"tool": {"limits": [` + example + `]}`)
	case starts(`"(all_tools|tools|handles)"`):
		return `{"version": "1", "default": "deny", ` + example + `}`
	case starts(`"`):
		return harness.DenyExcept(example)
	}
	return example
}

// commandLinesOf is what follows the program's name wherever a page runs it, less quoted text.
func commandLinesOf(page string) []string {
	code := slices.Concat(blocksOf(page, "sh", "console"), captures("`([^`]+)`", strings.ReplaceAll(proseOf(page), "\n", " ")))
	text := regexp.MustCompile(`'[^'\n]*'|\\\n`).ReplaceAllString(strings.Join(code, "\n"), " ")
	return captures(`(?m)(?:^|\$ |\$\(|&& |\| |(?:sudo -u|docker exec) toolgate )(?:go run \./cmd/)?toolgate ([^\n#|>)&]+)`, text)
}

func TestDocsCommandLinesExist(t *testing.T) {
	t.Parallel()
	tree := commandTree(harness.Prepare(t, harness.Setup{}))
	pages := manual(t)
	for name, page := range pages {
		for _, line := range commandLinesOf(page) {
			if problem := commandLineProblem(tree, line); problem != "" {
				t.Errorf("%s: toolgate %s: %s", name, line, problem)
			}
		}
	}
	listed := strings.Join(commandLinesOf(pages["docs/commands.md"]), " \n") + " "
	for command := range tree {
		if name, ok := strings.CutPrefix(command, "toolgate "); ok && !strings.HasPrefix(name, "completion ") {
			assert.Contains(t, "\n"+listed, "\n"+name+" ")
		}
	}
}

func commandLineProblem(tree map[string][]string, line string) string {
	line, _, _ = strings.Cut(line, " -- ")
	command := "toolgate"
	for word := range strings.FieldsSeq(regexp.MustCompile(`^-c \S+`).ReplaceAllString(line, "")) {
		isGroup := slices.ContainsFunc(slices.Collect(maps.Keys(tree)), func(other string) bool { return strings.HasPrefix(other, command+" ") })
		if !isGroup || word[0] < 'a' || word[0] > 'z' { // a flag or a placeholder
			break
		}
		if command += " " + word; tree[command] == nil {
			return "there is no command " + command
		}
	}
	for _, name := range captures(`(?:^|[ \[])(--?[a-z][\w-]*)`, line) {
		if !slices.Contains(tree[command], name) {
			return command + " has no flag " + name
		}
	}
	return ""
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	for name, page := range pages {
		if name != "README.md" && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
		for _, link := range captures(`\]\(([^):]+)\)`, proseOf(page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(harness.Repository, name)
			if file != "" {
				target = filepath.Join(filepath.Dir(target), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %s leads to no file", name, link)
			} else if anchor != "" && !slices.Contains(anchorsOf(harness.ReadFile(t, target)), anchor) {
				t.Errorf("%s: %s leads to no heading", name, link)
			}
		}
	}
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range captures(`(?m)^#+ (.+)`, proseOf(page)) {
		plain := regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading), "")
		anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}
