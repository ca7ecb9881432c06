package caller

import (
	"errors"
	"strings"
	"testing"
)

const reply = `{"serverName": "fiberd-a.shop.svc", "grants": [
	{"token": "newer", "uid": "2", "address": "[fd00::2]:8484", "issuedAt": "2026-01-01T00:00:00Z", "expiresAt": "2026-01-01T01:00:00Z"},
	{"token": "older", "uid": "1", "address": "10.0.0.1:8484", "issuedAt": "2026-01-01T00:00:00Z", "expiresAt": "2026-01-01T01:00:00Z"}]}`

func TestParseToken(t *testing.T) {
	if token, err := parseToken([]byte(reply), "1"); err != nil || token.JWT != "older" || token.ServerName != "fiberd-a.shop.svc" {
		t.Errorf("got %+v, %v", token, err)
	}
	if _, err := parseToken([]byte(reply), "3"); err == nil || errors.Is(err, errMalformed) {
		t.Errorf("a Pod that is not listed gives %v", err)
	}
	for good, bad := range map[string]string{"10.0.0.1": "example.com", "older": "", "T01": "T00", "serverName": "name", `"grants"`: `"homes"`, "]}": ""} {
		if _, err := parseToken([]byte(strings.ReplaceAll(reply, good, bad)), "1"); !errors.Is(err, errMalformed) {
			t.Errorf("with %q for %q: %v", bad, good, err)
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add([]byte(reply), "2")
	f.Fuzz(func(t *testing.T, body []byte, pod string) {
		token, err := parseToken(body, pod)
		if err == nil && (token.PodUID != pod || token.JWT == "" || token.Address == "" || !token.ExpiresAt.After(token.IssuedAt)) {
			t.Errorf("accepted %+v", token)
		}
	})
}
