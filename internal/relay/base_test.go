package relay

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestTheCopyOfABareTransportSpeaksHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	defer func(old http.RoundTripper) { http.DefaultTransport = old }(http.DefaultTransport)
	http.DefaultTransport = new(http.Transport)

	var d DefaultTransport
	defer d.Close()
	client, trusted := http.Client{Transport: d.Open()}, x509.NewCertPool()
	trusted.AddCert(server.Certificate())
	d.own.Load().TLSClientConfig.RootCAs = trusted
	resp, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if resp.Body.Close(); resp.ProtoMajor != 2 {
		t.Errorf("it spoke %s", resp.Proto)
	}
}
