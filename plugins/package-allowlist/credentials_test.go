package main

import (
	"strings"
	"testing"
)

func TestARefusalLeavesOutAURLsCredentials(t *testing.T) {
	list := &allowlist{ecosystem: ecosystems[0]}
	for _, spec := range []string{
		"lib @ git+https://me:s3cret@example.com/lib.git",
		"--index-url=https://s3cret@example.com/simple",
		"https://example.com/lib.whl?token=s3cret",
	} {
		err := list.check(spec)
		if err == nil || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), "example.com") {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}
