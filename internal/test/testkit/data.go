package testkit

import (
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	awsurl "gocloud.dev/aws"

	"github.com/tenure/tenure/internal/platform/devstack"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/server"
)

var sharedPgvector = sync.OnceValues(func() (string, error) {
	o := sharedOptions()
	o.Dir, o.Pgvector = filepath.Join(o.Dir, "pgvector"), true
	if err := os.Mkdir(o.Dir, 0o700); err != nil {
		return "", err
	}
	return startPostgres(o)
})

// WithPgvector gives a stack a database that has pgvector, if on is set, and otherwise one that lacks it.
func WithPgvector(t testing.TB, on bool) func(*server.Settings) {
	t.Helper()
	var url string
	if on {
		url = databaseOn(t, sharedPgvector, "template1")
	} else {
		url = Database(t)
		Check(t, execute(url, `DROP EXTENSION IF EXISTS vector`))
	}
	return func(s *server.Settings) { s.DatabaseURL = url }
}

// OwnS3 starts an S3 server with an empty bucket. It sets the only credentials that this
// process and its children will try, so the test cannot be parallel.
func OwnS3(t testing.TB) *devstack.S3 {
	t.Helper()
	key, secret := token.New("key"), token.New("secret")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	store, err := devstack.StartS3(t.Context(), options(t.TempDir()), key, secret)
	Check(t, err)
	t.Cleanup(store.Kill)
	_, err = s3Client(t, store).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("tenure")})
	Check(t, err)
	return store
}

// CountS3Objects counts what the bucket of OwnS3 holds.
func CountS3Objects(t testing.TB, store *devstack.S3) int {
	t.Helper()
	found, err := s3Client(t, store).ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new("tenure")})
	Check(t, err)
	return len(found.Contents)
}

func s3Client(t testing.TB, store *devstack.S3) *s3.Client {
	t.Helper()
	u, err := url.Parse(store.URL())
	Check(t, err)
	query := u.Query()
	query.Del("use_path_style")
	config, err := awsurl.V2ConfigFromURLParams(t.Context(), query)
	Check(t, err)
	return s3.NewFromConfig(config, func(o *s3.Options) { o.UsePathStyle = true })
}

// Collection calls the routes of one collection.
type Collection struct {
	Client
	Path string
}

// Collection makes a collection in the default namespace.
func (c Client) Collection(name string, settings any) Collection {
	c.T.Helper()
	path := "/v1/collections/" + name
	c.Do("PUT "+path, settings).Want(200)
	return Collection{c, path}
}

// Post calls a route of the collection, such as "records/read".
func (c Collection) Post(route string, body any, headers ...string) Response {
	c.T.Helper()
	return c.Do("POST "+c.Path+"/"+route, body, headers...)
}

// Write stores records.
func (c Collection) Write(records ...Object) Response {
	c.T.Helper()
	return c.Post("records", Object{"records": records}).Want(200)
}

// Finish starts a job on the collection, and returns its run once it has succeeded.
func (c Collection) Finish(route string, body any) Response {
	c.T.Helper()
	return c.Ended(c.Post(route, body).Want(202).Text("id"), "succeeded")
}

// IDs returns the ids of the items that a route answers with.
func (c Collection) IDs(route string, body any) []string {
	c.T.Helper()
	return c.Post(route, body).Want(200).Each("items", "id")
}

// Info describes the collection.
func (c Collection) Info() Response {
	c.T.Helper()
	return c.Do("GET "+c.Path, nil).Want(200)
}

// Export returns all that the collection holds.
func (c Collection) Export() string {
	c.T.Helper()
	return string(c.Do("GET "+c.Path+"/export", nil).Want(200).Body)
}

// Hashing is the settings of a collection that the built-in provider embeds.
const Hashing = `{"embedding": {"provider": "builtin", "model": "hashing"}}`
