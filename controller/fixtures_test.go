package controller

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"flag"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/util/keyutil"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Properties are checked on a fixed sequence of inputs, unless flags ask for others.
func TestMain(m *testing.M) {
	must(0, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// selfSigned returns a certificate for backend.example.com and a SPIFFE name, and its key.
func selfSigned() (certificate, key []byte) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		DNSNames: []string{"backend.example.com"}, URIs: []*url.URL{must(url.Parse("spiffe://example.com/backend"))},
		NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), must(keyutil.MarshalPrivateKeyToPEM(private))
}

var testCertificate, testKey = selfSigned()

var testDecoder = func() runtime.Decoder {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, discoveryv1.AddToScheme, gatewayv1.Install)
	must(0, builder.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
}()

// parseObjects reads YAML in which $CERT, $KEY and $CA stand for the test certificate.
func parseObjects(text string) (objects []metav1.Object) {
	encode := base64.StdEncoding.EncodeToString
	text = strings.NewReplacer("$CERT", encode(testCertificate), "$KEY", encode(testKey), "$CA", strconv.Quote(string(testCertificate))).Replace(text)
	for document := range strings.SplitSeq(text, "\n---\n") {
		decoded, _, err := testDecoder.Decode([]byte(document), nil, nil)
		object := must(decoded, err).(metav1.Object)
		if kind := KeyOf(object).Kind; object.GetNamespace() == "" && kind != kindGatewayClass && kind != kindNamespace {
			object.SetNamespace(metav1.NamespaceDefault)
		}
		objects = append(objects, object)
	}
	return objects
}

// scenario loads testdata/NAME.in.yaml. Names that start with "cluster" are not standalone.
func scenario(name string) (Options, []metav1.Object) {
	text := must(os.ReadFile("testdata/" + name + ".in.yaml"))
	return Options{Standalone: !strings.HasPrefix(name, "cluster")}, parseObjects(string(text))
}

func loaded(options Options, objects []metav1.Object) *Translator {
	t := NewTranslator(options)
	for _, object := range objects {
		t.Set(object)
	}
	return t
}

// edit returns a changed copy of the named object.
func edit[T interface {
	metav1.Object
	DeepCopy() T
}](t testing.TB, objects []metav1.Object, name string, change func(T)) T {
	t.Helper()
	for _, object := range objects {
		if typed, ok := object.(T); ok && typed.GetName() == name {
			typed = typed.DeepCopy()
			change(typed)
			return typed
		}
	}
	t.Fatalf("no object is named %s", name)
	panic("unreachable")
}
