# moto's S3 server on head. It takes any credentials.
export AWS_EC2_METADATA_DISABLED=true S3_ENDPOINT=http://10.77.0.10:9000
"$PYTHON" -m moto.server --host 10.77.0.10 --port 9000 >"$STATE/logs/s3" 2>&1 &
