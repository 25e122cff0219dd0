package grant

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

type seeding struct {
	generated map[string]string // tokens by grant
	differing []string          // grants whose file is missing or has another token
}

func (d *Directory) recordShared(ctx context.Context, declared map[string]*config.Grant) (unusable map[string]error, _ error) {
	var done seeding
	err := d.update(ctx, func(tx store.Tx) (err error) {
		files := readTokenFiles(declared)
		unusable = files.unusable
		done, err = seed(tx, declared, files)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range done.differing {
		delete(unusable, name)
		d.options.Log.Warn("the token file does not hold this grant's token, and the shared store's token stays in force; copy that one here, or run 'toolgate grant rotate'",
			"grant", name, "file", declared[name].TokenFile)
	}
	// Only now, so that of replicas that start together just the winner writes one.
	for name, token := range done.generated {
		if err := writeToken(declared[name].TokenFile, token); err != nil {
			unusable[name] = err
		}
	}
	return unusable, nil
}

// seed only adds to a store that replicas share. A replica's files may be older
// than the store, so they never replace a token or remove a grant.
func seed(tx store.Tx, declared map[string]*config.Grant, files tokenFiles) (seeding, error) {
	done := seeding{generated: map[string]string{}}
	records, err := decodeAll(tx.List(""))
	if err = cmp.Or(err, files.shared.Err()); err != nil {
		return done, err
	}
	fresh := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		switch r := records[name]; {
		case r != nil && r.Declared && r.Hash != "":
			if r.Hash != files.hashes[name] {
				done.differing = append(done.differing, name)
			}
		case files.unusable[name] != nil:
		case files.hashes[name] == "":
			done.generated[name] = newToken(tokenPrefix)
			fresh[name] = hashToken(done.generated[name])
		default:
			fresh[name] = files.hashes[name]
		}
	}
	return done, addDeclared(tx, records, fresh)
}
