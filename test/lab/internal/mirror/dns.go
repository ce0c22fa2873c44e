package mirror

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

// Names answers for the names that it knows, in lower case and without the last dot.
// Every other name does not exist, so that nothing in the lab waits for the internet.
type Names func(name string) (netip.Addr, bool)

// ServeDNS implements dns.Handler.
func (n Names) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	_ = w.WriteMsg(n.answer(query)) // a client that has gone needs no answer
}

func (n Names) answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	for _, q := range reply.Question {
		addr, ok := n(strings.ToLower(strings.TrimSuffix(q.Name, ".")))
		if !ok {
			reply.Rcode = dns.RcodeNameError
		} else if q.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		}
	}
	return reply
}
