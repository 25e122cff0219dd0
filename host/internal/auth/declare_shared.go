package auth

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// record puts the declared grants into the store.
func (d *Directory) record(ctx context.Context, declared map[string]*config.Grant) error {
	if !d.store.Shared() {
		return d.store.Update(ctx, Space, func(tx store.Tx) error { return declare(tx, declared) })
	}
	var done seeding
	err := d.store.Update(ctx, Space, func(tx store.Tx) (err error) {
		done, err = seed(tx, declared)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range done.differing {
		d.log.Warn("the token file does not hold this grant's token, and the shared store's token stays in force; copy that one here, or run 'toolgate grant rotate'",
			"grant", name, "file", declared[name].TokenFile)
	}
	// Only now, so that of replicas that start together just the winner writes one.
	for name, token := range done.generated {
		if err := writeToken(declared[name].TokenFile, token); err != nil {
			return err
		}
	}
	return nil
}

type seeding struct {
	generated map[string]string // tokens by grant
	differing []string          // grants whose file is missing or has another token
}

// seed only adds to a store that replicas share. A replica's files may be older
// than the store, so they never replace a token or remove a grant.
func seed(tx store.Tx, declared map[string]*config.Grant) (seeding, error) {
	done := seeding{generated: map[string]string{}}
	records, err := decodeAll(tx.List(""))
	if err != nil {
		return done, err
	}
	hashes, problems := readHashes(declared)
	if err := problems.Err(); err != nil {
		return done, err
	}
	fresh := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		switch r := records[name]; {
		case r != nil && r.Declared && r.Hash != "":
			if r.Hash != hashes[name] {
				done.differing = append(done.differing, name)
			}
		case hashes[name] == "":
			done.generated[name] = newToken(tokenPrefix)
			fresh[name] = hashToken(done.generated[name])
		default:
			fresh[name] = hashes[name]
		}
	}
	return done, addDeclared(tx, records, fresh)
}
