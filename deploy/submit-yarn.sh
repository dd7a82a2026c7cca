#!/usr/bin/env bash
# Run a command on YARN or EMR, from a checkout on the primary node, after `make pack`:
#   deploy/submit-yarn.sh tag s3://bucket/music --model s3://bucket/model --table s3://bucket/tags
# ARCHIVE may name a copy of the packed environment on S3 or HDFS, which saves uploading it for every run.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
job=$root/jobs/${1:-}.py
if [[ ! -f $job ]]; then
    echo "usage: $0 COMMAND [ARGUMENT...], where COMMAND is the name of a script in jobs/" >&2
    exit 2
fi
shift

# --properties-file would discard the cluster's own spark-defaults.conf.
properties=()
while read -r name value; do
    [[ $name == spark.* ]] && properties+=(--conf "$name=$value")
done < "$root/conf/cluster.conf"

exec spark-submit --master yarn --deploy-mode cluster \
    --archives "${ARCHIVE:-$root/dist/environment.tar.gz}#environment" \
    --conf spark.pyspark.python=./environment/bin/python \
    --conf spark.yarn.maxAppAttempts=1 \
    "${properties[@]}" "$job" "$@"
