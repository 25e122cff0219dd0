package auth

import (
	"fmt"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// declare makes the store agree with the configuration. The token files are read
// inside the update, so that a rotation at the same moment is not undone.
func declare(tx store.Tx, declared map[string]*config.Grant) error {
	records, err := decodeAll(tx.List(""))
	if err != nil {
		return err
	}
	hashes, err := ensureTokens(declared)
	if err != nil {
		return err
	}
	if err := addDeclared(tx, records, hashes); err != nil {
		return err
	}
	return forgetUndeclared(tx, records, declared)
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
