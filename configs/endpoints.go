package configs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"seawall/counters/cluster"
)

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

// splitEndpoint reads host:port, in which the host may be empty.
func splitEndpoint(s string) (host string, port uint64, ok bool) {
	host, service, err := net.SplitHostPort(s)
	port, portErr := strconv.ParseUint(service, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, false
	}
	_, err = netip.ParseAddr(host)
	isName := hostName.MatchString(host) && strings.Trim(host, "0123456789.") != ""
	return host, port, host == "" || err == nil || isName
}

func parseListen(s string) (string, error) {
	if !strings.Contains(s, ":") {
		s = ":" + s
	}
	host, port, ok := splitEndpoint(strings.TrimPrefix(s, "*"))
	if !ok {
		return "", errors.New("want an address such as :8080, 127.0.0.1:8080 or [::1]:8080")
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

const (
	unixPrefix   = "unix:"
	securePrefix = "https://"
	h2cPrefix    = "h2c://"
)

// schemes says how a server's address begins for each scheme of a URL, and the port if it gives none.
var schemes = map[string]struct{ prefix, port string }{"http": {"", ":80"}, "https": {securePrefix, ":443"}, "h2c": {h2cPrefix, ":80"}}

// parseUpstream returns host:port, https://host:port, h2c://host:port or unix:PATH.
func parseUpstream(s string) (string, error) {
	const longestSocketPath = 107
	if socket, isUnix := strings.CutPrefix(s, unixPrefix); isUnix {
		socket = strings.TrimPrefix(socket, "//")
		if socket == "" || len(socket) > longestSocketPath {
			return "", fmt.Errorf("want a socket path of up to %d bytes, such as unix:/run/app.sock", longestSocketPath)
		}
		return unixPrefix + socket, nil
	}
	prefix := ""
	if name, rest, isURL := strings.Cut(s, "://"); isURL {
		scheme, known := schemes[strings.ToLower(name)]
		s, prefix = strings.TrimSuffix(rest, "/"), scheme.prefix
		switch {
		case slices.Contains([]string{"h2", "grpc", "grpcs"}, strings.ToLower(name)):
			return "", errors.New("for HTTP/2 or gRPC, want h2c://host:port, or https://host:port with protocol: h2 in the policy file")
		case !known || s == "":
			s = ""
		case strings.ContainsAny(s, "/?#@"):
			return "", errors.New("requests are forwarded as they came, so want only a host and port, such as http://127.0.0.1:3000")
		case !strings.Contains(s[strings.LastIndex(s, "]")+1:], ":"):
			s += scheme.port
		}
	}
	host, port, ok := splitEndpoint(s)
	if !ok || port == 0 {
		return "", errors.New("want an address such as 127.0.0.1:3000, https://app.internal or unix:/run/app.sock")
	}
	return prefix + net.JoinHostPort(cmp.Or(host, "localhost"), strconv.FormatUint(port, 10)), nil
}

// servers reads upstream addresses. A socket's path is relative like any other.
func servers(field *[]string) store {
	return func(texts []text) error {
		if err := list(field, parseUpstream)(texts); err != nil {
			return err
		}
		for i, server := range *field {
			if socket, isUnix := strings.CutPrefix(server, unixPrefix); isUnix && socket[0] != '@' {
				(*field)[i] = unixPrefix + text{value: socket, dir: texts[i].dir}.path()
			}
		}
		return nil
	}
}

func parseRedisPrefix(s string) (string, error) { return s, cluster.CheckPrefix(s) }

func parseRedisURL(s string) (string, error) {
	if err := cluster.CheckURL(s); err != nil {
		return "", fmt.Errorf("%w; want a URL such as redis://127.0.0.1:6379", err)
	}
	return s, nil
}

// reaches reports whether a connection to the upstream server plainly arrives at the listener.
func reaches(server, listener string) bool {
	serverHost, serverPort, _ := splitEndpoint(strings.TrimPrefix(server, securePrefix))
	host, port, _ := splitEndpoint(listener)
	if port == 0 || port != serverPort {
		return false
	}
	isLocal := serverHost == "localhost" || serverHost == "127.0.0.1"
	return host == serverHost || (host == "" || host == "0.0.0.0") && isLocal || host == "" && serverHost == "::1"
}
