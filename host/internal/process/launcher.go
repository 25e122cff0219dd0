package process

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// launch becomes the program, or returns why it could not.
func launch(control *os.File) error {
	syscall.CloseOnExec(controlFD)
	var s spec
	if err := gob.NewDecoder(control).Decode(&s); err != nil {
		return err
	}
	if u := s.User; u != nil {
		if err := errors.Join(syscall.Setgroups(u.Groups), syscall.Setgid(u.GID), syscall.Setuid(u.UID)); err != nil {
			return fmt.Errorf("changing to its user: %w", err)
		}
	}
	if s.Dir != "" {
		if err := os.Chdir(s.Dir); err != nil {
			return err
		}
	}
	if s.Folder != "" {
		for _, name := range []string{homeName, tempName} {
			// This follows no link. The program may have put something else there, and can do without them.
			_ = os.Mkdir(filepath.Join(s.Folder, name), 0o700)
		}
	}
	if err := restrictSelf(&s); err != nil {
		return fmt.Errorf("confining it: %w; to run it unconfined, set confine = false", err)
	}
	return &os.PathError{Op: "exec", Path: s.Path, Err: syscall.Exec(s.Path, s.Args, s.Env)}
}
