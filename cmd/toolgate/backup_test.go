package main

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

func TestBackupUnderLoadRestores(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{
		policy: `{"version": "1", "default": "allow", "tools": {"other": {"limits": [{"counter": "c", "window": "day", "max": 1}]}}}`,
		tables: "[audit]\narguments = true\n[bounds]\naudit_size = \"1MiB\"\nrequests_per_second = 0",
	})
	alice := g.as("alice")
	alice.call("other", `{}`).allowed()
	g.run("grant", "revoke", "bob").exits(0)
	var done atomic.Bool
	load := background(t, func() bool {
		for !done.Load() {
			alice.call("run", `{"text": "`+strings.Repeat("x ", 2000)+`"}`)
		}
		return true
	})
	defer done.Store(true)
	eventually(t, "pruning", func() bool {
		_, err := os.Stat(g.path("data/audit/0000000001.jsonl"))
		return err != nil
	})
	const backups = 4
	for i := range backups {
		g.run("backup", fmt.Sprint(i)).exits(0, "Backed up")
	}
	done.Store(true)
	load()
	info, err := os.Stat(g.path("0"))
	must(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	g.run("backup", "0").exits(1, "never overwrites")
	g.run("backup", "data/inside").exits(1, "inside the data folder")
	g.run("restore", "0").exits(1, "a gateway is using")
	g.stop()
	g.run("restore", "0").exits(1, "not empty")
	for i := range backups {
		must(t, os.RemoveAll(g.path("data")))
		g.run("restore", fmt.Sprint(i)).exits(0, "Restored")
		g.run("audit", "verify").exits(0)
	}
	if _, err := os.Stat(g.path("data/url")); err == nil {
		t.Error("the url file was restored")
	}
	g.start()
	g.run("unfreeze", "--restored").exits(0)
	alice.call("run", `{}`).allowed() // the same token and CA
	alice.call("other", `{}`).denied("rate_limited")
	g.as("bob").call("run", `{}`).hasStatus(401, "revoked")
}

func TestBackupUnfinishedRestoreIsNotServed(t *testing.T) {
	t.Parallel()
	prepare(t, setup{files: files{"data/.restoring/store.db": ""}}).run("serve").exits(1, "has not finished")
}

func TestDataFolderTakesOneGateway(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	second := prepare(t, setup{top: fmt.Sprintf("data_dir = %q", g.path("data"))})
	second.run("serve").exits(1, "another gateway is using the data folder")
	contains(t, g.read("data/url"), g.url)
	g.as("alice").call("run", `{}`).allowed()
}
