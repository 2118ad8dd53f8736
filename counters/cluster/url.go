package cluster

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

type topology uint8

const (
	standalone topology = iota
	sentinel
	sharded
)

var topologies = map[string]topology{"redis": standalone, "redis+sentinel": sentinel, "redis+cluster": sharded}

// target is a Redis URL, parsed.
type target struct {
	topology           topology
	addrs              []string
	db                 int
	username, password string

	masterName                         string
	sentinelUsername, sentinelPassword string

	useTLS                    bool
	caFile, certFile, keyFile string
	serverName                string
}

// CheckURL reports what is wrong with a Redis URL or the files that it names. It never quotes the URL.
func CheckURL(text string) error {
	t, err := parseURL(text)
	if err != nil {
		return err
	}
	_, err = t.tlsConfig()
	return err
}

// wrongURL takes fixed text only: a password with a stray ? or / can land in any part of a URL.
func wrongURL(cause string) error {
	return errors.New("the Redis URL " + cause + "; write it like redis://:password@host:6379/0, rediss://host, " +
		"redis+sentinel://host1:26379,host2:26379?master_name=NAME or redis+cluster://host1:6379,host2:6379")
}

func parseURL(text string) (t target, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	if after, ok := strings.CutPrefix(scheme, "rediss"); ok {
		t.useTLS, scheme = true, "redis"+after
	}
	layout, known := topologies[scheme]
	if !known {
		return t, wrongURL("has no known scheme")
	}
	t.topology = layout
	rest, query, _ := strings.Cut(rest, "?")
	authority, db, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		if err := t.setLogin(authority[:at]); err != nil {
			return t, err
		}
		authority = authority[at+1:]
	}
	t.addrs = strings.Split(authority, ",")
	if err := t.setOptions(query); err != nil {
		return t, err
	}
	if db != "" {
		t.db, err = strconv.Atoi(db)
		if err != nil || t.db < 0 {
			return t, wrongURL("has a path that is no database number (escape / in a password as %2F)")
		}
	}
	return t, t.check()
}

func (t *target) setLogin(userinfo string) error {
	name, password, _ := strings.Cut(userinfo, ":")
	name, nameErr := url.PathUnescape(name)
	password, passwordErr := url.PathUnescape(password)
	switch {
	case nameErr != nil || passwordErr != nil:
		return wrongURL("has a bad escape in its login (write % as %25)")
	case name != "" && password == "":
		return wrongURL("has a user and no password (a password alone follows a colon)")
	case t.topology == sentinel:
		t.sentinelUsername, t.sentinelPassword = name, password
	default:
		t.username, t.password = name, password
	}
	return nil
}

func (t *target) setOptions(query string) error {
	// A plus sign is far more often part of a password than a space.
	values, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	if err != nil {
		return wrongURL("has options that cannot be read")
	}
	t.addrs = append(t.addrs, values["addr"]...)
	delete(values, "addr")
	options := map[string]*string{
		"master_name": &t.masterName, "username": &t.username, "password": &t.password,
		"ca_file": &t.caFile, "cert_file": &t.certFile, "key_file": &t.keyFile, "server_name": &t.serverName,
	}
	for name, given := range values {
		option, known := options[name]
		if !known {
			return wrongURL("has an option other than addr, master_name, username, password, ca_file, cert_file, " +
				"key_file and server_name (escape ? in a password as %3F)")
		}
		*option = given[len(given)-1]
	}
	return nil
}

func (t *target) check() error {
	switch {
	case t.topology == standalone && len(t.addrs) > 1:
		return wrongURL("has several hosts, which only Sentinel and Cluster take")
	case (t.topology == sentinel) != (t.masterName != ""):
		return wrongURL("needs master_name with Sentinel, and only then")
	case t.topology == sharded && t.db != 0:
		return wrongURL("has a database number, and a Redis Cluster has none")
	case !t.useTLS && t.caFile+t.certFile+t.keyFile+t.serverName != "":
		return wrongURL("has TLS options, so its scheme must begin with rediss")
	case (t.certFile == "") != (t.keyFile == ""):
		return wrongURL("needs both cert_file and key_file, or neither")
	}
	for i, addr := range t.addrs {
		host, port, err := net.SplitHostPort(addr)
		if err != nil && t.topology == sentinel {
			return wrongURL("needs the port of each Sentinel, usually 26379")
		}
		if err != nil {
			host, port, err = net.SplitHostPort(addr + ":6379")
		}
		if number, _ := strconv.ParseUint(port, 10, 32); err != nil || number < 1 || number > 65535 ||
			host == "" || strings.ContainsAny(host, " #@") {
			return wrongURL("has a bad host or port")
		}
		t.addrs[i] = net.JoinHostPort(host, port)
	}
	return nil
}

// tlsConfig is nil without TLS. Without server_name, each server must prove the name or address that it is dialled by.
func (t *target) tlsConfig() (*tls.Config, error) {
	if !t.useTLS {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.serverName}
	if t.caFile != "" {
		pem, err := os.ReadFile(t.caFile)
		if err != nil {
			return nil, fmt.Errorf("the Redis URL's ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, fmt.Errorf("the Redis URL's ca_file %s holds no PEM certificate", t.caFile)
		}
	}
	if t.certFile != "" {
		cert, certErr := os.ReadFile(t.certFile)
		key, keyErr := os.ReadFile(t.keyFile)
		pair, err := tls.X509KeyPair(withoutBOM(cert), withoutBOM(key))
		if err := cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("the Redis URL's cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func withoutBOM(b []byte) []byte { return bytes.TrimPrefix(b, []byte("\xef\xbb\xbf")) }
