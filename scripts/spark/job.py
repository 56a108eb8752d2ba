"""The Spark job of scripts/spark-scale-out: job.py MOUNTPOINT WORKERS

Reads MOUNTPOINT/sales, shuffles it, and writes MOUNTPOINT/totals, partitioned by region.
"""

import sys

from pyspark.sql import SparkSession, functions


def main(lake: str, workers: int) -> None:
    spark = (SparkSession.builder.appName("tarn-scale-out")
             # No task starts before every worker is there, so each gets a share.
             .config("spark.cores.max", workers)
             .config("spark.scheduler.minRegisteredResourcesRatio", 1.0)
             .config("spark.scheduler.maxRegisteredResourcesWaitingTime", "300s")
             .config("spark.sql.adaptive.enabled", False)
             .config("spark.sql.shuffle.partitions", 6)
             .config("spark.sql.files.minPartitionNum", 8)
             .config("spark.task.maxFailures", 1)
             .getOrCreate())
    totals = spark.read.parquet(f"{lake}/sales").groupBy("region", "customer").agg(
        functions.sum("amount").alias("amount"))
    for _ in range(2):  # the second round replaces the output of the first
        totals.write.mode("overwrite").partitionBy("region").parquet(f"{lake}/totals")
    written = spark.read.parquet(f"{lake}/totals").select(totals.columns)
    if sorted(written.collect()) != sorted(totals.collect()):
        sys.exit("Spark reads back other rows than it wrote")
    spark.stop()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
