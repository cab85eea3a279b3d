package httpapi

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// Proxies are the networks whose X-Forwarded-For is believed.
type Proxies []netip.Prefix

// Caller returns the key for limiting r by address: the nearest hop that is not
// a trusted proxy. For IPv6 it is the hop's /64, all of which one home can use.
func (p Proxies) Caller(r *http.Request) netip.Addr {
	addr := parseHop(r.RemoteAddr)
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		next := parseHop(hop)
		if !next.IsValid() || !slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(addr) }) {
			break
		}
		addr = next
	}
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr
}

func parseHop(hop string) netip.Addr {
	hop = strings.TrimSpace(hop)
	if withPort, err := netip.ParseAddrPort(hop); err == nil {
		return withPort.Addr().Unmap()
	}
	addr, _ := netip.ParseAddr(hop)
	return addr.Unmap()
}
