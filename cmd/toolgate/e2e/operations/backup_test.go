package operations_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestBackupUnderLoadRestores(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{
		Policy: `{"version": "1", "default": "allow", "tools": {"other": {"limits": [{"counter": "c", "window": "day", "max": 1}]}}}`,
		Tables: "[audit]\narguments = true\n[bounds]\naudit_size = \"1MiB\"\nrequests_per_second = 0",
	})
	alice := g.As("alice")
	alice.Call("other", `{}`).Allowed()
	g.Run("grant", "revoke", "bob").Exits(0)
	var done atomic.Bool
	load := harness.Background(t, func() bool {
		for !done.Load() {
			alice.Call("run", `{"text": "`+strings.Repeat("x ", 2000)+`"}`)
		}
		return true
	})
	defer done.Store(true)
	harness.Eventually(t, "pruning", func() bool {
		_, err := os.Stat(g.Path("data/audit/0000000001.jsonl"))
		return err != nil
	})
	const backups = 4
	for i := range backups {
		g.Run("backup", fmt.Sprint(i)).Exits(0, "Backed up")
	}
	done.Store(true)
	load()
	info, err := os.Stat(g.Path("0"))
	assert.Must(t, err)
	assert.Equal(t, "mode", info.Mode(), 0o600)
	g.Run("backup", "0").Exits(1, "never overwrites")
	g.Run("backup", "data/inside").Exits(1, "inside the data folder")
	g.Run("restore", "0").Exits(1, "a gateway is using")
	g.Stop()
	g.Run("restore", "0").Exits(1, "not empty")
	for i := range backups {
		assert.Must(t, os.RemoveAll(g.Path("data")))
		g.Run("restore", fmt.Sprint(i)).Exits(0, "Restored")
		g.Run("audit", "verify").Exits(0)
	}
	if _, err := os.Stat(g.Path("data/url")); err == nil {
		t.Error("the url file was restored")
	}
	g.Start()
	g.Run("unfreeze", "--restored").Exits(0)
	alice.Call("run", `{}`).Allowed() // the same token and CA
	alice.Call("other", `{}`).Denied("rate_limited")
	g.As("bob").Call("run", `{}`).HasStatus(401, "revoked")
}

func TestBackupUnfinishedRestoreIsNotServed(t *testing.T) {
	t.Parallel()
	harness.Prepare(t, harness.Setup{Files: harness.Files{"data/.restoring/store.db": ""}}).Run("serve").Exits(1, "has not finished")
}

func TestDataFolderTakesOneGateway(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	second := harness.Prepare(t, harness.Setup{Top: fmt.Sprintf("data_dir = %q", g.Path("data"))})
	second.Run("serve").Exits(1, "another gateway is using the data folder")
	assert.Contains(t, g.Read("data/url"), g.URL)
	g.As("alice").Call("run", `{}`).Allowed()
}
