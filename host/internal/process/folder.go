package process

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// A server's own folder is Folders/OWNER/UPSTREAM-ID in the data folder. Only the
// gateway writes above it, and nothing in it can be trusted.
const (
	Folders = "folders"

	sharedOwner = "@shared"
	homeName    = "home"
	tempName    = "tmp"
)

// Home and Temp are the HOME and the TMPDIR in a server's folder.
func Home(folder string) string { return filepath.Join(folder, homeName) }
func Temp(folder string) string { return filepath.Join(folder, tempName) }

// Owner is the grant that a folder is for. The zero Owner stands for no grant, or for all.
type Owner struct{ Name, ID string }

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

// ownerName is safe for any text, also where case is folded.
func ownerName(grant string) string {
	plain := regexp.MustCompile(`^[^a-z0-9]|[^a-z0-9._-]`).ReplaceAllString(grant, "_")
	if plain == grant && grant != "" && len(grant) <= 64 {
		return grant
	}
	return plain[:min(len(plain), 16)] + "+" + digest(grant, 12)
}

// MakeFolder returns the real path of a server's own folder, which it creates if need be and gives to
// the user. The grant's ID is in its name, so a new grant of an old name starts afresh.
func MakeFolder(dataDir string, owner Owner, upstream string, user *User) (string, error) {
	group := sharedOwner
	if owner.ID != "" {
		group = ownerName(owner.Name)
	}
	folder := filepath.Join(dataDir, Folders, group, upstream+"-"+digest(owner.ID+"/"+upstream, 4))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if user != nil {
		uid, gid = user.UID, user.GID
		for _, above := range []string{dataDir, filepath.Join(dataDir, Folders), filepath.Dir(folder)} {
			if err := letSearch(above, user); err != nil {
				return "", err
			}
		}
	}
	if err := handOver(folder, uid, gid); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(folder)
}

// searchBit is the bit of a folder's mode that lets the user pass.
func searchBit(info fs.FileInfo, user *User) fs.FileMode {
	switch stat := info.Sys().(*syscall.Stat_t); {
	case int(stat.Uid) == user.UID:
		return 0o100
	case int(stat.Gid) == user.GID || slices.Contains(user.Groups, int(stat.Gid)):
		return 0o010
	}
	return 0o001
}

// CanWrite reports whether a file's mode lets the user write to it.
func (u *User) CanWrite(info fs.FileInfo) bool {
	return u.UID == 0 || info.Mode()&(searchBit(info, u)<<1) != 0
}

// letSearch lets the user pass through a folder, but not list it.
func letSearch(folder string, user *User) error {
	info, err := os.Stat(folder)
	if err != nil || info.Mode()&searchBit(info, user) != 0 {
		return err
	}
	return os.Chmod(folder, info.Mode()|searchBit(info, user))
}

// barrier is the topmost folder above a server's own that its user cannot enter, if there is one.
func barrier(folder string, user *User) (top string) {
	if folder == "" || user == nil || user.UID == 0 {
		return ""
	}
	for above := range parents(folder) {
		if info, err := os.Stat(above); err == nil && info.Mode()&searchBit(info, user) == 0 && !hasACL(above) {
			top = above
		}
	}
	return top
}

// handOver passes on what the folder's last owner had in it, after a restore or a change of user.
func handOver(folder string, uid, gid int) error {
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	last := info.Sys().(*syscall.Stat_t).Uid
	if int(last) == uid || os.Geteuid() != 0 {
		return nil
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	walk(root, func(parent *os.Root, name string, info fs.FileInfo) {
		if info.Sys().(*syscall.Stat_t).Uid == last {
			_ = parent.Lchown(name, uid, gid) // it may have gone
		}
	})
	return os.Lchown(folder, uid, gid)
}

// walk visits what it can, a folder before its entries. No link leads it out of root.
func walk(root *os.Root, visit func(parent *os.Root, name string, info fs.FileInfo)) {
	folder, err := root.Open(".")
	if err != nil {
		return
	}
	names, _ := folder.Readdirnames(-1)
	folder.Close()
	for _, name := range names {
		info, err := root.Lstat(name)
		if err != nil {
			continue
		}
		if visit(root, name, info); !info.IsDir() {
			continue
		}
		if inner, err := root.OpenRoot(name + "/."); err == nil { // the dot keeps a FIFO from being opened
			walk(inner, visit)
			inner.Close()
		}
	}
}

// Purge deletes the folders of every grant that has had this name, and reports
// whether there were any. Their processes must have been stopped.
func Purge(dataDir, grant string) (found bool, err error) {
	folder := filepath.Join(dataDir, Folders, ownerName(grant))
	if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return true, RemoveAll(folder)
}

// RemoveAll also removes the folders that a program has made read-only.
func RemoveAll(folder string) error {
	if os.RemoveAll(folder) == nil {
		return nil
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	walk(root, func(parent *os.Root, name string, info fs.FileInfo) {
		if info.IsDir() {
			_ = parent.Chmod(name, 0o700) // if that mattered, the removal fails
		}
	})
	return os.RemoveAll(folder)
}
