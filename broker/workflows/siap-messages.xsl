<?xml version="1.0" encoding="UTF-8"?>
<!-- The messages of SIAP. Each is made from its request, or from a partner's answer. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:w="urn:hydrobroker:workflow:siap" xmlns:hb="urn:hydrobroker:workflow" xmlns:wns="http://www.opengis.net/wns/0.0"
    xmlns:sps="http://www.opengis.net/sps/1.0" xmlns:swe="http://www.opengis.net/swe/1.0"
    xmlns:gml3="http://www.opengis.net/gml" xmlns:gml="http://www.opengis.net/gml/3.2"
    xmlns:sos="http://www.opengis.net/sos/2.0" xmlns:swes="http://www.opengis.net/swes/2.0"
    xmlns:sml="http://www.opengis.net/sensorml/2.0" xmlns:om="http://www.opengis.net/om/2.0"
    xmlns:xlink="http://www.w3.org/1999/xlink" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <xsl:param name="make"/>
  <xsl:param name="id"/><!-- of the WNS user, or of the task -->
  <xsl:param name="address"/>
  <xsl:param name="offering"/>
  <xsl:variable name="procedure" select="concat('urn:hydrobroker:task:', $id)"/>
  <xsl:variable name="property" select="'urn:hydrobroker:task:data'"/>

  <xsl:template match="/*">
    <xsl:choose>
      <xsl:when test="$make = 'Register'">
        <wns:Register service="WNS" version="1.0.0">
          <wns:SingleUser>
            <wns:Name>SIAP</wns:Name>
            <wns:CommunicationProtocol><wns:HTTP><xsl:value-of select="$address"/></wns:HTTP></wns:CommunicationProtocol>
          </wns:SingleUser>
        </wns:Register>
      </xsl:when>
      <xsl:when test="$make = 'Unregister'">
        <wns:Unregister service="WNS" version="1.0.0"><wns:ID><xsl:value-of select="$id"/></wns:ID></wns:Unregister>
      </xsl:when>
      <xsl:when test="$make = 'GetFeasibility'">
        <sps:GetFeasibility service="SPS" version="1.0.0">
          <xsl:call-template name="target"/>
          <xsl:call-template name="order"/>
          <xsl:apply-templates select="w:deadline[. != '']"/>
        </sps:GetFeasibility>
      </xsl:when>
      <xsl:when test="$make = 'Submit'">
        <sps:Submit service="SPS" version="1.0.0">
          <xsl:call-template name="target"/>
          <sps:sensorParam><xsl:call-template name="order"/></sps:sensorParam>
          <xsl:apply-templates select="w:deadline[. != '']"/>
        </sps:Submit>
      </xsl:when>
      <xsl:when test="$make = 'DescribeResultAccess'">
        <sps:DescribeResultAccess service="SPS" version="1.0.0">
          <sps:taskID><xsl:value-of select="$id"/></sps:taskID>
        </sps:DescribeResultAccess>
      </xsl:when>
      <xsl:when test="$make = 'InsertSensor'">
        <swes:InsertSensor service="SOS" version="2.0.0">
          <swes:procedureDescriptionFormat>http://www.opengis.net/sensorml/2.0</swes:procedureDescriptionFormat>
          <swes:procedureDescription>
            <sml:SimpleProcess gml:id="task">
              <gml:description>An acquisition from <xsl:value-of select="w:sensor"/></gml:description>
              <gml:identifier codeSpace="uniqueID"><xsl:value-of select="$procedure"/></gml:identifier>
            </sml:SimpleProcess>
          </swes:procedureDescription>
          <swes:observableProperty><xsl:value-of select="$property"/></swes:observableProperty>
          <swes:metadata><sos:SosInsertionMetadata>
            <sos:observationType>http://www.opengis.net/def/observationType/OGC-OM/2.0/OM_ReferenceObservation</sos:observationType>
            <sos:featureOfInterestType>http://www.opengis.net/def/nil/OGC/0/unknown</sos:featureOfInterestType>
          </sos:SosInsertionMetadata></swes:metadata>
        </swes:InsertSensor>
      </xsl:when>
      <xsl:when test="$make = 'InsertObservation'">
        <sos:InsertObservation service="SOS" version="2.0.0">
          <sos:offering><xsl:value-of select="$offering"/></sos:offering>
          <sos:observation><om:OM_Observation gml:id="data">
            <om:type xlink:href="http://www.opengis.net/def/observationType/OGC-OM/2.0/OM_ReferenceObservation"/>
            <om:phenomenonTime><gml:TimePeriod gml:id="period">
              <gml:beginPosition><xsl:call-template name="time"><xsl:with-param name="given" select="concat(w:date, w:start)"/></xsl:call-template></gml:beginPosition>
              <gml:endPosition><xsl:call-template name="time"><xsl:with-param name="given" select="concat(w:date, w:end)"/></xsl:call-template></gml:endPosition>
            </gml:TimePeriod></om:phenomenonTime>
            <om:resultTime nilReason="unknown"/>
            <om:procedure xlink:href="{$procedure}"/>
            <om:observedProperty xlink:href="{$property}"/>
            <om:featureOfInterest xlink:href="{w:sensor}"/>
            <om:result xsi:type="gml:ReferenceType" xlink:href="{$address}"/>
          </om:OM_Observation></sos:observation>
        </sos:InsertObservation>
      </xsl:when>
      <xsl:when test="$make = 'GetObservation'">
        <sos:GetObservation service="SOS" version="2.0.0">
          <sos:procedure><xsl:value-of select="$procedure"/></sos:procedure>
        </sos:GetObservation>
      </xsl:when>
      <xsl:when test="$make = 'DeleteSensor'">
        <swes:DeleteSensor service="SOS" version="2.0.0">
          <swes:procedure><xsl:value-of select="$procedure"/></swes:procedure>
        </swes:DeleteSensor>
      </xsl:when>
      <xsl:when test="$make = 'reply'">
        <w:runResponse><w:task><xsl:value-of select="$id"/></w:task><xsl:copy-of select="hb:value"/></w:runResponse>
      </xsl:when>
      <xsl:when test="$make = 'letter'">
        <letter><xsl:for-each select="hb:value[. != '']"><xsl:value-of select="concat(@name, ': ', ., '&#10;')"/></xsl:for-each></letter>
      </xsl:when>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="time">
    <xsl:param name="given"/>
    <xsl:if test="$given = ''"><xsl:attribute name="indeterminatePosition">unknown</xsl:attribute></xsl:if>
    <xsl:value-of select="$given"/>
  </xsl:template>

  <xsl:template name="target">
    <sps:notificationTarget>
      <sps:notificationID><xsl:value-of select="$id"/></sps:notificationID>
      <sps:notificationURL><xsl:value-of select="$address"/></sps:notificationURL>
    </sps:notificationTarget>
  </xsl:template>

  <xsl:template name="order">
    <xsl:variable name="given" select="(w:date | w:start | w:end | w:bbox | w:every)[. != '']"/>
    <sps:sensorID><xsl:value-of select="w:sensor"/></sps:sensorID>
    <sps:parameters>
      <xsl:for-each select="$given">
        <sps:InputParameter parameterID="{local-name()}">
          <sps:value><swe:Text><swe:value><xsl:value-of select="."/></swe:value></swe:Text></sps:value>
        </sps:InputParameter>
      </xsl:for-each>
      <xsl:if test="not($given)"><!-- the schema demands one -->
        <sps:InputParameter parameterID="start"><sps:value><swe:Text/></sps:value></sps:InputParameter>
      </xsl:if>
    </sps:parameters>
  </xsl:template>

  <xsl:template match="w:deadline">
    <sps:timeFrame><gml3:TimeInstant><gml3:timePosition><xsl:value-of select="."/></gml3:timePosition></gml3:TimeInstant></sps:timeFrame>
  </xsl:template>
</xsl:stylesheet>
