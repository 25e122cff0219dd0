package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
)

// subject is a row's running proxy or gateway.
type subject struct {
	row
	address string
	pid     int
	trust   *tls.Config
	created bool // its sessions
	turns   []turn
}

func token(grant int) string { return fmt.Sprintf("benchmark-token-%020d", grant) }

func (r *rig) startUpstreams() (err error) {
	if r.catalogue, err = filepath.Abs(filepath.Join(r.root, "testdata/catalogues/mcp-multilang-sandbox.json")); err == nil {
		err = r.makeCertificate()
	}
	r.upstreams = map[string]string{}
	for _, scheme := range []string{"http", "https"} {
		if address := freeAddress(); err == nil {
			r.upstreams[scheme] = scheme + "://" + address
			_, err = r.start(scheme, nil, listens(address), self, scheme+"-upstream", r.catalogue, address, r.keyPair)
		}
	}
	return err
}

func (r *rig) startSubjects(rows []row) (subjects []*subject, err error) {
	for _, row := range rows {
		if _, missing := exec.LookPath("nginx"); row.program == nginx && missing != nil {
			log.Print("nginx is not installed, so it is left out")
			continue
		}
		s, err := r.startSubject(row)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, s)
	}
	return subjects, nil
}

func (r *rig) startSubject(row row) (*subject, error) {
	s := &subject{row: row, address: freeAddress(), trust: r.trust}
	var cmd *exec.Cmd
	var err error
	switch s.program {
	case proxy:
		cmd, err = r.start(s.name, nil, listens(s.address), self, "reverse-proxy", s.address, r.upstreams[s.upstream], r.keyPair)
	case nginx:
		cmd, err = r.start(s.name, map[string]string{"nginx.conf": r.nginxConfig(s.address)}, listens(s.address), "nginx", "-p", ".", "-e", "stderr", "-c", "nginx.conf")
	default:
		cmd, err = r.start(s.name, r.gatewayFiles(s), announced, r.binary, "serve")
	}
	if err != nil {
		return nil, err
	}
	s.pid = cmd.Process.Pid
	return s, nil
}

func (r *rig) gatewayFiles(s *subject) map[string]string {
	server := fmt.Sprintf(`url = "%s/mcp"`, r.upstreams[s.upstream])
	if s.upstream == "stdio" {
		server = fmt.Sprintf(`command = [%q, "stdio-upstream", %q]`, self, r.catalogue)
	}
	var config strings.Builder
	fmt.Fprintf(&config, `listen = %q
tls = { mode = "files", cert_file = %[2]q, key_file = %[2]q }
bounds = { requests_per_second = 0 }
[upstreams.bench]
%s
protocol = "2025-11-25"
policy = "policy.json"
`, s.address, r.keyPair, server)
	files := map[string]string{"policy.json": s.policy}
	for i := range s.grants + 1 {
		fmt.Fprintf(&config, "[grants.g%d]\nupstream = \"bench\"\ntoken_file = \"g%[1]d.token\"\n", i)
		files[fmt.Sprintf("g%d.token", i)] = token(i)
	}
	files["gateway.toml"] = config.String()
	return files
}

func (r *rig) nginxConfig(address string) string {
	var folders string
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		folders += kind + "_temp_path temp; "
	}
	return fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off; keepalive_requests 1000000; %s
	upstream bench { server %s; keepalive 256; keepalive_requests 1000000; }
	server {
		listen %s ssl; ssl_protocols TLSv1.3; ssl_certificate %[4]s; ssl_certificate_key %[4]s;
		location / { proxy_pass http://bench; proxy_http_version 1.1; proxy_set_header Connection ""; }
	}
}`, folders, strings.TrimPrefix(r.upstreams["http"], "http://"), address, r.keyPair)
}
