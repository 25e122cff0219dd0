package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const allowLoopback = `private_networks = ["127.0.0.1/32"]`

// publish serves documents on loopback, and makes the one at /client the rig's client.
func (r *rig) publish(onRequest func()) (origin string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		onRequest()
		id := "https://" + req.Host + req.URL.Path
		switch req.URL.Path {
		case "/moved":
			http.Redirect(w, req, "/client", http.StatusFound)
		case "/large":
			fmt.Fprint(w, strings.Repeat(" ", maxDocumentSize))
		case "/other":
			id += "s"
		}
		fmt.Fprintf(w, `{"client_id": %q, "client_name": "Published", "redirect_uris": [%q]}`, id, callback)
	}))
	r.t.Cleanup(server.Close)
	r.documents.transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	r.client = server.URL + "/client"
	return server.URL
}

func TestMetadataDocuments(t *testing.T) {
	r := newRig(t, allowLoopback)
	var fetches atomic.Int32
	origin := r.publish(func() { fetches.Add(1) })
	r.page(nil).is(200, "Published", "Described by")
	r.works(r.refresh(r.signIn()).is(200), base+"/mcp", true)
	r.now = r.now.Add(defaultDocumentAge)
	if r.page(nil).is(200); fetches.Load() != 2 {
		t.Errorf("%d fetches, want one at first and one when that had expired", fetches.Load())
	}
	for id, want := range map[string]string{
		origin + "/moved": "status 302", origin + "/large": "larger than", origin + "/other": "not its own URL",
		origin + "/": "not registered", origin + "/a/../client": "not registered", strings.Replace(r.client, "https", "http", 1): "not registered",
	} {
		r.page(url.Values{"client_id": {id}}).is(400, want)
	}
}

func TestLoopbackIsNotFetchedByDefault(t *testing.T) {
	r := newRig(t, "")
	r.publish(func() { t.Error("the document was fetched") })
	r.page(nil).is(400, "private_networks")
}

func TestOneSourceCannotTakeEveryFetch(t *testing.T) {
	r := newRig(t, allowLoopback)
	arrived, release := make(chan struct{}), make(chan struct{})
	r.publish(func() { arrived <- struct{}{}; <-release })
	var fetching sync.WaitGroup
	start := func(address string) {
		fetching.Go(func() {
			if _, err := r.documents.get(t.Context(), r.client, address); err != nil {
				t.Error(err)
			}
		})
		<-arrived
	}
	for i := range maxFetchesPerSource {
		start(fmt.Sprintf("[2001:db8::%d]:1", i))
	}
	if _, err := r.documents.get(t.Context(), r.client, "2001:db8::ffff"); err == nil || !strings.Contains(err.Error(), "too many") {
		t.Errorf("one fetch too many gave %v", err)
	}
	start("192.0.2.1:1")
	close(release)
	if fetching.Wait(); len(r.documents.bySource) != 0 {
		t.Error("sources are remembered after their fetches")
	}
}

// This asks the predicate, and dials nothing.
func TestAddressGuard(t *testing.T) {
	guard := addressGuard([]netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd00:1::/32")})
	for want, addresses := range map[bool]string{
		true:  "93.184.216.34 2606:2800::1 10.1.2.3 fd00:1::1",
		false: "0.0.0.0 127.0.0.1 10.2.0.1 172.16.0.1 192.168.0.1 169.254.169.254 100.64.0.1 224.0.0.1 :: ::1 ::ffff:127.0.0.1 fe80::1 fd00:2::1 64:ff9b::a00:1 2002:a00:1::",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if err := guard.SafeAddr(netip.MustParseAddr(address)); (err == nil) != want {
				t.Errorf("%s should be allowed: %t; error: %v", address, want, err)
			}
		}
	}
}
