<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="shop.CartTest" tests="4">
    <testcase classname="shop.CartTest" name="totals"/>
    <testcase classname="shop.CartTest" name="café"><flakyFailure message="late"/></testcase>
    <testcase classname="shop.CartTest" name="breaks"><failure message="no">trace</failure></testcase>
    <testcase classname="shop.CartTest" name="later"><skipped/></testcase>
  </testsuite>
</testsuites>
