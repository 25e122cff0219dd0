package audit

import "os"

// Exists reports whether a log was ever started in dataDir.
func Exists(dataDir string) bool {
	_, err := os.Stat(keyPath(dataDir))
	return err == nil
}
