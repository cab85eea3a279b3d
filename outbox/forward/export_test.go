package forward

import "net/http"

// Transport returns that of the sender's default client, for a test to replace its network.
func (s *Sender) Transport() *http.Transport { return s.client.Transport.(*http.Transport) }
