package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

// The subjects' names.
const (
	baseline   = "ReverseProxy"
	nginx      = "nginx"
	overHTTP   = "toolgate, HTTP upstream"
	withPlugin = "toolgate, package-allowlist"
	overStdio  = "toolgate, stdio upstream"
	stateless  = "toolgate, client of 2026-07-28"
	atScale    = "toolgate, 10,000 grants"
)

// subject is a running proxy or gateway.
type subject struct {
	name, address string
	pid           int
	trust         *tls.Config
	grants        int
	turns         []turn
}

func token(grant int) string { return fmt.Sprintf("benchmark-token-%020d", grant) }

const rules = `"require": [{"conditions": [{"path": "args.session", "op": "regex", "value": "^[a-z0-9-]+$"}]}],
	"limits": [{"counter": "calls", "window": "minute", "max": 1000000000}]`

const allowlist = `, "plugins": [{"use": "package-allowlist",
	"config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy", "pandas", "scipy"]}}}]`

func (r *rig) startSubjects(wanted *regexp.Regexp) (subjects []*subject, err error) {
	self, err := os.Executable()
	if err == nil {
		err = r.makeCertificate()
	}
	if r.upstream = freeAddress(); err == nil {
		_, err = r.start("upstream", nil, listens(r.upstream), self, "http-upstream", r.upstream)
	}
	for _, name := range []string{baseline, nginx, overHTTP, withPlugin, overStdio, stateless, atScale} {
		if _, missing := exec.LookPath("nginx"); name == nginx && missing != nil {
			log.Print("nginx is not installed, so it is left out")
		} else if err == nil && wanted.MatchString(name) {
			var s *subject
			s, err = r.startSubject(name, self)
			subjects = append(subjects, s)
		}
	}
	return subjects, err
}

func (r *rig) startSubject(name, self string) (*subject, error) {
	s := &subject{name: name, address: freeAddress(), trust: r.trust, grants: 1}
	var cmd *exec.Cmd
	var err error
	switch name {
	case baseline:
		cmd, err = r.start(name, nil, listens(s.address), self, "reverse-proxy", s.address, r.upstream, r.keyPair)
	case nginx:
		cmd, err = r.start(name, map[string]string{"nginx.conf": r.nginxConfig(s.address)}, listens(s.address), "nginx", "-p", ".", "-e", "stderr", "-c", "nginx.conf")
	default:
		cmd, err = r.start(name, r.gatewayFiles(s, self), announced, r.binary, "serve")
	}
	if err != nil {
		return nil, err
	}
	s.pid = cmd.Process.Pid
	return s, nil
}

func (r *rig) gatewayFiles(s *subject, self string) map[string]string {
	server, tools := fmt.Sprintf(`url = "http://%s/mcp"`, r.upstream), []string{`"sandbox_install": {` + rules + `}`}
	switch s.name {
	case withPlugin:
		tools[0] = `"sandbox_install": {` + rules + allowlist + `}`
	case overStdio:
		server = fmt.Sprintf(`command = [%q, "stdio-upstream"]`, self)
	case atScale:
		s.grants = 10_000
		for i := range 999 {
			tools = append(tools, fmt.Sprintf(`"tool_%d": {%s}`, i, rules))
		}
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
	files := map[string]string{"policy.json": `{"version": "1", "default": "deny", "tools": {` + strings.Join(tools, ",") + `}}`}
	for i := range s.grants {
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
}`, folders, r.upstream, address, r.keyPair)
}
