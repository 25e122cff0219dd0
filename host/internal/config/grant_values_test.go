package config

import (
	"slices"
	"strings"
	"testing"
)

func TestGrantValuesAreReplacedOnceAndOnlyWhereWritten(t *testing.T) {
	cfg, err := Parse("gateway.toml", []byte(`[upstreams.u]
command = ["sh", "${grant.dir}/a", "${HOME} $${x} $${grant.dir}"]
env = { A = "${SECRET}${grant.dir}:$${grant.dir}:$${B}", B = "${SECRET}" }`))
	if err != nil {
		t.Fatal(err)
	}
	if err := cfg.Expand(func(string) (string, bool) { return "${grant.dir}$", true }).Err(); err != nil {
		t.Fatal(err)
	}
	command, env, err := cfg.Upstreams["u"].ForGrant(func(name string) (string, error) { return "<" + name + ">", nil })
	if err != nil || !slices.Equal(command, []string{"sh", "<dir>/a", "${HOME} $${x} ${grant.dir}"}) ||
		env["A"] != "${grant.dir}$<dir>:${grant.dir}:${B}" || env["B"] != "${grant.dir}$" {
		t.Errorf("got %q, %q and %v", command, env, err)
	}
}

func TestMistakesInConfinementAreRefused(t *testing.T) {
	const command = "command = ['x']\n"
	for keys, want := range map[string]string{
		command + "isolation = 'shared'\nenv.A = '${grant.dir}'": "one process serves every grant",
		"command = ['x', '${grant.dir}']\nisolation = 'shared'":  "one process serves every grant",
		"command = ['x', '${grant.dri}']":                        "did you mean ${grant.dir}",
		"command = ['${grant.dir}/x']":                           "only in arguments",
		command + "confine = false\nnetwork = false":             "network has no effect without confine = true",
		command + "confine = false\nwrite = ['a']":               "write has no effect without confine = true",
		command + "confine = 'no'":                               "true or false",
		command + "write = ['']":                                 "is empty",
		command + "write = ['~/a']":                              "do not expand",
		"url = 'http://localhost'\nnetwork = false":              "no effect without command",
	} {
		if _, err := Parse("gateway.toml", []byte("[upstreams.u]\n"+keys)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
