package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// rig is the processes and files of one run.
type rig struct {
	dir, binary string
	root        string            // of the repository
	catalogue   string            // the file of the tools that the upstreams list
	upstreams   map[string]string // URLs, by scheme
	keyPair     string            // the file of the certificate that every subject serves
	trust       *tls.Config
	started     []*exec.Cmd
}

func freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// writeFiles also creates the log of the program that will use them.
func writeFiles(dir string, files map[string]string) (log *os.File, err error) {
	err = os.MkdirAll(dir, 0o700)
	for file, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	if err != nil {
		return nil, err
	}
	return os.Create(filepath.Join(dir, "log"))
}

// start runs a program in a folder of its own, with those files, until ready holds.
func (r *rig) start(name string, files map[string]string, ready func(dir string) bool, command ...string) (*exec.Cmd, error) {
	dir := filepath.Join(r.dir, strings.Map(func(c rune) rune { return max(c, '-') }, name))
	log, err := writeFiles(dir, files)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.started = append(r.started, cmd)
	for deadline := time.Now().Add(time.Minute); !ready(dir); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			output, _ := os.ReadFile(log.Name())
			return nil, fmt.Errorf("%s did not start:\n%s", name, output)
		}
	}
	return cmd, nil
}

func listens(address string) func(string) bool {
	return func(string) bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
}

func announced(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "data", "url"))
	return err == nil
}

func stop(cmd *exec.Cmd) {
	if cmd.Process.Signal(syscall.SIGTERM) == nil {
		_ = cmd.Wait() // it was told to end
	}
}

func (r *rig) stopAll() {
	for _, cmd := range r.started {
		stop(cmd)
	}
}

func (r *rig) makeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	r.keyPair, r.trust = filepath.Join(r.dir, "pair.pem"), &tls.Config{RootCAs: x509.NewCertPool()}
	r.trust.RootCAs.AppendCertsFromPEM(both)
	// Every program that is started from now on trusts it.
	return errors.Join(certErr, keyErr, os.WriteFile(r.keyPair, both, 0o600), os.Setenv("SSL_CERT_FILE", r.keyPair))
}

// cpuTime is a process's user and system time. Children, such as a stdio upstream, do not count.
func cpuTime(pid int) time.Duration {
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil { // Linux's id for that process's clock
		panic(err)
	}
	return time.Duration(used.Nano())
}

// memory is VmRSS or VmHWM, in MiB.
func memory(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	kib, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return kib / 1024
}
