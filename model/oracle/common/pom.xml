<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>reloop</groupId>
    <artifactId>oracle</artifactId>
    <version>0</version>
  </parent>
  <artifactId>oracle-common</artifactId>
</project>
