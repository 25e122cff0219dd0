package grant

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// declarations are the grants of the configuration.
type declarations struct {
	grants   map[string]*config.Grant
	unusable map[string]error // why a grant's token file cannot be used, which closes it
}

func (d *Directory) declarations() declarations {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.declared
}

// Closed is why each declared grant whose token file cannot be used is refused.
func (d *Directory) Closed() map[string]error { return d.declarations().unusable }

// Declare replaces the declared grants and reads their token files again. If it
// refuses them, the grants stay as they were.
func (d *Directory) Declare(ctx context.Context, grants map[string]*config.Grant) error {
	d.turn.Lock()
	defer d.turn.Unlock()
	return d.redeclare(ctx, grants)
}

// redeclare needs turn.
func (d *Directory) redeclare(ctx context.Context, grants map[string]*config.Grant) error {
	record := d.recordAlone
	if d.options.Store.Shared() {
		record = d.recordShared
	}
	unusable, err := record(ctx, grants)
	if err != nil {
		return err
	}
	before := d.swapDeclarations(declarations{grants, unusable})
	if err = d.refresh(ctx); err != nil {
		d.swapDeclarations(before) // or the next poll would apply what the caller was told had failed
	}
	return err
}

func (d *Directory) swapDeclarations(next declarations) (before declarations) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before, d.declared = d.declared, next
	d.version = -1 // the store does not see a change of upstream, policy or labels
	return before
}

// recordAlone makes the embedded store agree with the configuration. The token files
// are read inside the update, so that a rotation at the same moment is not undone.
func (d *Directory) recordAlone(ctx context.Context, declared map[string]*config.Grant) (unusable map[string]error, _ error) {
	err := d.update(ctx, func(tx store.Tx) error {
		records, err := decodeAll(tx.List(""))
		files := readTokenFiles(declared)
		if err = cmp.Or(err, files.shared.Err()); err != nil {
			return err
		}
		files.generateMissing(declared)
		unusable = files.unusable
		if err := addDeclared(tx, records, files.hashes); err != nil {
			return err
		}
		return forgetUndeclared(tx, records, declared)
	})
	return unusable, err
}

func addDeclared(tx store.Tx, records map[string]*record, hashes map[string]string) error {
	if err := checkDeclared(records, hashes); err != nil {
		return err
	}
	revoked := revokedHashes(records)
	for name, hash := range hashes {
		r := records[name]
		if r == nil || !r.Declared {
			r = newRecord()
			r.Declared = true
		}
		if r.Hash == hash {
			continue
		}
		r.Hash, r.Revoked = hash, r.Revoked || revoked[hash]
		if err := put(tx, name, r); err != nil {
			return err
		}
	}
	return nil
}

// checkDeclared refuses declarations that take a created grant's name or token.
func checkDeclared(records map[string]*record, hashes map[string]string) error {
	owners := map[string]string{}
	for name, hash := range hashes {
		owners[hash] = name
	}
	for name, r := range records {
		switch {
		case r.created() && hashes[name] != "":
			return fmt.Errorf("grant %q is declared in the configuration and was also made with 'grant create'; rename the declared one, or run 'toolgate grant revoke %s'", name, name)
		case r.created() && owners[r.Hash] != "":
			return fmt.Errorf("grants %q and %q have the same token; delete the token file of %[1]q to have one generated", owners[r.Hash], name)
		}
	}
	return nil
}

func forgetUndeclared(tx store.Tx, records map[string]*record, declared map[string]*config.Grant) (err error) {
	for name, r := range records {
		switch {
		case !r.Declared || declared[name] != nil:
		case r.Revoked:
			// Its token file may come back, and must then still be refused.
			r.Declared = false
			err = put(tx, name, r)
		default:
			err = tx.Delete(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Directory) recordShared(ctx context.Context, declared map[string]*config.Grant) (unusable map[string]error, _ error) {
	var generated map[string]string
	var differing []string
	err := d.update(ctx, func(tx store.Tx) (err error) {
		files := readTokenFiles(declared)
		unusable = files.unusable
		generated, differing, err = seed(tx, declared, files)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range differing {
		delete(unusable, name)
		d.options.Log.Warn("the token file does not hold this grant's token, and the shared store's token stays in force; copy that one here, or run 'toolgate grant rotate'",
			"grant", name, "file", declared[name].TokenFile)
	}
	// Only now, so that of replicas that start together just the winner writes one.
	for name, token := range generated {
		if err := writeToken(declared[name].TokenFile, token); err != nil {
			unusable[name] = err
		}
	}
	return unusable, nil
}

// seed only adds to a store that replicas share. A replica's files may be older
// than the store, so they never replace a token or remove a grant. It returns the
// tokens that it made, by grant, and the grants whose file is missing or has another token.
func seed(tx store.Tx, declared map[string]*config.Grant, files tokenFiles) (generated map[string]string, differing []string, _ error) {
	records, err := decodeAll(tx.List(""))
	if err = cmp.Or(err, files.shared.Err()); err != nil {
		return nil, nil, err
	}
	generated, fresh := map[string]string{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		switch r := records[name]; {
		case r != nil && r.Declared && r.Hash != "":
			if r.Hash != files.hashes[name] {
				differing = append(differing, name)
			}
		case files.unusable[name] != nil:
		case files.hashes[name] == "":
			generated[name] = newToken(tokenPrefix)
			fresh[name] = hashToken(generated[name])
		default:
			fresh[name] = files.hashes[name]
		}
	}
	return generated, differing, addDeclared(tx, records, fresh)
}
