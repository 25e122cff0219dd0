// Package control carries commands to a running gateway, through a socket in its data
// folder. A connection is one request: the key from that folder, then JSON each way.
package control

import "path/filepath"

// What a running gateway keeps in its data folder.
const (
	SocketFile = "control.sock"
	KeyFile    = "control.key"
)

const (
	keyLength      = 52  // two of rand.Text
	accepted       = '+' // the gateway's answer to the right key; before it, a request is safe to try again
	maxRequestSize = 1 << 20
	// maxSocketPath is the longest path that every system takes as a socket's address.
	maxSocketPath = 100
)

// atSocket gives use an address for the socket, however long the folder's path is.
func atSocket(dataDir string, use func(address string) error) error {
	if path := filepath.Join(dataDir, SocketFile); len(path) <= maxSocketPath {
		return use(path)
	}
	alias, release, err := shortAlias(dataDir)
	if err != nil {
		return err
	}
	defer release()
	return use(filepath.Join(alias, SocketFile))
}
